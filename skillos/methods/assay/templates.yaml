# ASSAY's protected skills: five per benchmark, model-written from its rules and not from any of its tasks.
alfworld:
  search:
    when: Use when the object that the task names is not in sight.
    do: >-
      Go to the places where such an object is usually kept, open any that is closed, and visit none twice.
      Take the object as soon as you see it. It must be of the very type that the task names.
  carry:
    when: Use when moving an object.
    do: >-
      You hold one object at a time, and can act only on the receptacle that you are at. Go there, open it
      if it is closed, then take or put down the object. For two objects, deliver one and then fetch the other.
  transform:
    when: Use when the task wants a clean, hot or cool object.
    do: >-
      Hold the object and go to the appliance, then clean it with the sinkbasin, heat it with the microwave
      or cool it with the fridge. One command does it, without putting the object in. Deliver it afterwards.
  lamp:
    when: Use when the task is to look at an object under a lamp.
    do: Take the object, go to where the desklamp stands, and use the desklamp while you hold the object.
  commands:
    when: Use at every step.
    do: >-
      Copy one admissible action exactly, with its numbers. After "Nothing happens", choose another.
      While the game goes on the task is not done, so check which of its conditions is still unmet.
webshop:
  query:
    when: Use when searching.
    do: >-
      Search for the type of product and its most telling attributes. Leave out the price, which search
      ignores. If no result fits, go back and search with other words.
  product:
    when: Use on a page of results.
    do: >-
      Open a product of the right type whose price is within the limit. The type matters most, since a
      product of another type earns little or nothing whatever its attributes.
  attributes:
    when: Use on a product's page.
    do: >-
      Check each attribute that the instruction asks for. If the title does not show one, read the
      description or the features once, then return to the product.
  options:
    when: Use before buying.
    do: >-
      Click every option that the instruction names, such as size and colour. An option that is not
      clicked does not count, even if the title mentions it.
  buy:
    when: Use when the product fits, or when few steps are left.
    do: Click Buy Now. Without a purchase the score is zero, and a partial match earns part of it.
reasoning:
  read:
    when: Use before solving.
    do: State what is asked, in which form, and every condition that is given, units and ranges included.
  approach:
    when: Use when choosing a method.
    do: >-
      Name the principle that fits and check that its assumptions hold. If none comes to mind, work a small
      case, then prove the pattern that it shows.
  cases:
    when: Use when the problem divides into cases or offers choices.
    do: Cover every case once, boundaries included, and rule out each alternative with a reason.
  verify:
    when: Use once you have a result.
    do: Put it back into the conditions, or reach it by a second way. Keep values exact until the end.
  answer:
    when: Use when finishing.
    do: End with one answer in \boxed{}, simplified and in the form asked for. For a choice, box its letter.
routing:
  topic:
    when: Use for every message.
    do: Work out what the customer needs. Messages with the same need go to the same team.
  match:
    when: Use when a skill describes messages like this one.
    do: Send the message to the team that the skill names.
  closest:
    when: Use when several skills seem to fit.
    do: Follow the one that is about the same need, not the one that only shares words.
  names:
    when: Use when no skill fits.
    do: A team's name says nothing of its work, so any team is as good a guess as another. Still answer.
  answer:
    when: Use when answering.
    do: Give exactly one team's name, and nothing else.
generic:
  goal:
    when: Use at the start.
    do: List every condition that the task sets, and the order in which they can be met.
  observe:
    when: Use before each action.
    do: Act on what the observations show. Look first where you would otherwise have to guess.
  actions:
    when: Use at every step.
    do: Give one action, written exactly in a form that the environment allows.
  recover:
    when: Use when an action fails or changes nothing.
    do: Read the feedback, find the unmet precondition, and do not repeat the action unchanged.
  finish:
    when: Use before finishing.
    do: Check each of the task's conditions against the observations, and keep enough steps to finish.
