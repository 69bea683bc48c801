import pytest

from skillos import InputError
from skillos.skills.episodes import journal_file, kept_episodes
from tests.serve.released import released_folder


def test_a_released_journal_is_read_and_not_changed(tmp_path):
    root = released_folder(tmp_path / "a ?#% b")
    before = journal_file(root).read_bytes()
    kept = {episode.id: episode for episode in kept_episodes(root)}
    assert len(kept) == 8 and "erased" not in kept
    assert kept["first"].report["messages"][0]["content"] == "heat an egg"
    outcomes = [(kept[id].success, kept[id].judged) for id in ("first", "judged", "waiting")]
    assert outcomes == [(True, False), (False, True), (False, False)]
    assert journal_file(root).read_bytes() == before


def test_a_folder_without_a_journal_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot read the journal"):
        list(kept_episodes(tmp_path))
    assert not list(tmp_path.iterdir())
