import pytest

from spamfilter.store.format2_words import join_contractions


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("\ti won ’ t, don`t or canʼt\n\t\nsubject\t", "\ti won't, don't or can't\n\t\nsubject\t"),
        ("\tsay  ‘ won ’  t\n\t\nsubject\t", "\tsay 'won' t\n\t\nsubject\t"),
        ("\tyou won t shirts\n\t\nsubject\t", "\tyou won t shirts\n\t\nsubject\t"),
        ("\ti won t  it s the u s\n\twe ll see", "\ti won't  it's the u s\n\twe'll see"),
    ],
)
def test_stored_contractions_are_joined(stored, expected):
    assert join_contractions(stored.encode()) == expected.encode()
    assert join_contractions(expected.encode()) == expected.encode()
