"""How well a purchase meets a goal, by the original's rules, quirks included."""

from collections.abc import Collection, Sequence

from rapidfuzz import fuzz, utils

from skillos.envs.webshop.goals import Goal
from skillos.envs.webshop.products import Product

COLOURS = """
    alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown burgundy
    camel camo caramel champagne charcoal cheetah chestnut chocolate christmas coffee cognac copper coral
    cranberry cream crystal dark denim eggplant elephant espresso fuchsia gold granite grape graphite grass
    gray green grey heather indigo ivory ivy khaki lavender lemon leopard light lilac lime magenta maroon
    mauve merlot midnight mint mocha multicolor mushroom mustard natural navy nude olive orange peach pewter
    pink plum purple rainbow red rose royal rust sand sapphire seashell silver skull slate steel stone
    stonewash sunflower tan taupe teal tiger turquoise violet walnut wheat white wine yellow
""".split()  # noqa: SIM905
CLOSE = 85
_NO_LATIN_1 = dict.fromkeys(range(128, 256))


def fulfilment(goal: Goal, bought: Product, chosen: Collection[str], price: float) -> float:
    """The share of the goal's attributes, options and price cap that the purchase meets."""
    texts = [bought.title.lower(), " ".join(bought.bullets).lower(), bought.description.lower()]
    attributes = sum(
        any(_close(have, wanted) for have in bought.attributes) or any(wanted in text for text in texts)
        for wanted in goal.attributes
    )
    options = sum(any(_close(_colour(have), _colour(wanted)) for have in chosen) for wanted in goal.options)
    return (attributes + options + (price <= goal.cap)) / (len(goal.attributes) + len(goal.options) + 1)


def kinship(
    wanted: Product, bought: Product, wanted_nouns: Sequence[str], bought_nouns: Sequence[str]
) -> float:
    """How far the purchase is the right type of product."""
    shared = len(set(wanted_nouns) & set(bought_nouns)) / len(wanted_nouns) if wanted_nouns else 0.2
    if shared < 0.1:
        return 0.1 if shared else 0.0
    ours, theirs = ({part.strip() for part in product.path.split("\u203a")} for product in (wanted, bought))
    return 1.0 if wanted.query == bought.query or len(ours & theirs) >= 2 or shared > 0.2 else 0.5


def _colour(option: str | tuple[str, str]) -> str:
    """A text collapses to a colour that it contains; a pair only to one that is its name or its value."""
    return next((colour for colour in COLOURS if colour in option), str(option))


def _close(a: str, b: str) -> bool:
    a, b = (utils.default_process(text.translate(_NO_LATIN_1)) for text in (a, b))
    return round(fuzz.token_set_ratio(a, b)) > CLOSE
