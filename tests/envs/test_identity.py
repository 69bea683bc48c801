from skillos.envs import Task, make


def test_a_task_is_known_by_what_it_asks():
    digest = make("routing").digest
    same = [
        "Which is a metal?\n\nA) Iron\nB) Neon\nC) Salt\nSay the letter.",
        "which is a  metal?\n(a) Salt\n(b) Iron\n(c) neon\nSay the letter.",
    ]
    other = ["Which is a metal?\n\nA) Iron\nB) Neon\nC) Wood\nSay the letter.", "Which is a metal?"]
    assert len({digest(Task(str(n), text)) for n, text in enumerate(same)}) == 1
    assert len({digest(Task("0", text)) for text in same + other}) == 3
