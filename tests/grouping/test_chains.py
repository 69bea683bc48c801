import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillos.config.grouping import Curriculum, Gate
from skillos.envs import Task
from skillos.grouping.annotate import Attributes
from skillos.grouping.chains import Chains
from skillos.grouping.gate import AnnotatedTasks
from skillos.grouping.phrases import PhraseLists
from tests.helpers import Words

SOURCE = {
    "topics": "algebra",
    "skills": "factoring",
    "concepts": "roots",
    "strategies": "substitution",
    "pitfalls": "signs",
    "difficulty": 3,
}
NEXT = SOURCE | {"topics": "algebra geometry", "concepts": "roots circles", "difficulty": 4}


async def annotated(*specs, same=None, **gate):
    tasks = {
        Task(str(n), "", difficulty=spec["difficulty"]): Attributes(
            **{name: spec[name].split() for name in Attributes.model_fields}
        )
        for n, spec in enumerate(specs)
    }
    return await AnnotatedTasks.of(tasks, Words(same).embed, Gate(**gate))


async def chain(*specs, size=2, same=None, **curriculum):
    return Chains(await annotated(*specs, same=same), Curriculum(**curriculum)).grow(0, size, seed=0)


async def test_similarity_is_the_weighted_mean_of_five_jaccards():
    comparison = (await annotated(SOURCE, NEXT)).compare(0, np.array([1]))
    assert comparison.similarity == pytest.approx([(5 * 0.5 + 4 + 3 + 1 + 2 * 0.5) / 15])
    assert all(comparison.passes.values())


@pytest.mark.parametrize(
    ("check", "change"),
    [
        ("shared_foundation", {"concepts": "circles"}),
        ("shared_foundation", {"skills": "drawing"}),
        ("shared_reasoning", {"strategies": "symmetry", "pitfalls": "units"}),
        ("no_duplicate", {"topics": "algebra"}),
        (
            "related",
            {"topics": "geometry", "concepts": "roots a b c", "skills": "factoring d e", "strategies": "f"},
        ),
        ("something_new", {"concepts": "roots", "topics": "geometry", "pitfalls": "units"}),
        ("no_easier", {"difficulty": 2.9}),
    ],
)
async def test_each_check_alone_rejects_a_pair(check, change):
    chains = Chains(await annotated(SOURCE, NEXT | change), Curriculum(fallback=0))
    assert chains.grow(0, 2, seed=0).members == [0]
    assert +chains.rejected == {check: 1}


async def test_high_similarity_is_a_duplicate_even_under_another_topic():
    source = SOURCE | {"concepts": "a b c d e f"}
    tasks = await annotated(source, NEXT | {"concepts": "a b c d e f g"})
    assert [check for check, ok in tasks.compare(0, np.array([1])).passes.items() if not ok] == [
        "no_duplicate"
    ]


async def test_another_wording_matches_by_its_embedding():
    reworded = NEXT | {"skills": "factorising"}
    assert (await chain(SOURCE, reworded)).members == [0]
    assert (await chain(SOURCE, reworded, same={"factorising": "factoring"})).members == [0, 1]


async def test_a_task_that_the_index_cannot_find_is_a_flagged_fallback():
    same = {"zeros": "roots", "replacing": "substitution"}
    reworded = NEXT | {"concepts": "zeros circles", "strategies": "replacing", "pitfalls": "units"}
    grown = await chain(SOURCE, reworded, same=same)
    assert (grown.members, grown.fallbacks) == ([0, 1], [1])
    assert (await chain(SOURCE, reworded, same=same, fallback=0)).members == [0]
    assert (await chain(SOURCE, NEXT)).fallbacks == []


async def test_the_mode_filters_and_the_bonus_prefers_a_moderate_rise():
    candidates = [NEXT | {"difficulty": difficulty} for difficulty in (3, 3.5, 4.75, 6, 9)]
    assert (await chain(SOURCE, *candidates, harder=1)).members == [0, 3]
    assert (await chain(SOURCE, *candidates, harder=0)).members == [0, 1]
    assert (await chain(SOURCE, candidates[0], harder=1)).members == [0, 1]  # the other mode, at a dead end
    assert (await chain(SOURCE, candidates[-1])).members == [0]


async def test_four_links_in_five_are_harder():
    chains = Chains(await annotated(SOURCE, NEXT, NEXT | {"difficulty": 3}), Curriculum())
    assert 0.74 < np.mean([chains.grow(0, 2, seed).members[1] == 1 for seed in range(400)]) < 0.86


async def test_a_gap_at_the_limit_is_not_lost_to_rounding():
    assert (await chain(SOURCE | {"difficulty": 1.8}, NEXT | {"difficulty": 2.3})).members == [0, 1]


async def test_tasks_without_a_difficulty_are_level():
    assert (await chain(SOURCE | {"difficulty": None}, NEXT | {"difficulty": None})).members == [0, 1]


async def test_a_copy_of_an_earlier_member_does_not_come_back():
    first = SOURCE | {"concepts": "roots degrees"}
    copy, other = first | {"difficulty": 5}, SOURCE | {"concepts": "roots limits", "difficulty": 5}
    specs = (first, NEXT, copy)
    assert all((await annotated(*specs)).compare(1, np.array([2])).passes.values())
    assert (await chain(*specs, size=3, max_gap=1)).members == [0, 1]
    assert (await chain(*specs, other, size=3, max_gap=1)).members == [0, 1, 3]


VECTORS = np.random.default_rng(0).standard_normal((12, 3)).astype(np.float32)
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)


def greedy_pairs(ours, theirs):
    pairs = len(same := set(ours) & set(theirs))
    ours, theirs = set(ours) - same, set(theirs) - same
    for cosine, a, b in sorted(((VECTORS[a] @ VECTORS[b], a, b) for a in ours for b in theirs), reverse=True):
        if cosine > 0.6 and a in ours and b in theirs:
            pairs, ours, theirs = pairs + 1, ours - {a}, theirs - {b}
    return pairs


@given(st.lists(st.lists(st.integers(0, 11), unique=True, max_size=6), min_size=1, max_size=6))
async def test_many_lists_at_once_pair_as_each_does_alone(lists):
    async def embed(texts):
        return VECTORS[[int(text or 0) for text in texts]]

    phrases = await PhraseLists.of([list(map(str, each)) for each in lists], embed, 0.6)
    others = np.arange(len(lists))
    pairs = phrases.pairs(0, others)
    assert pairs.tolist() == [greedy_pairs(lists[0], each) for each in lists]
    assert phrases.jaccard(0, others, pairs)[0] == bool(lists[0])
