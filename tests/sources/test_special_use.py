import pytest

from spamfilter.sources import mailbox_names, special_use


def test_every_listed_name_maps_to_its_role():
    for role, names in mailbox_names.NAMES_BY_ROLE.items():
        roles = {name: special_use.get_name_role(name) for name in names.split(",")}
        assert roles == dict.fromkeys(names.split(","), role)


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("spam", ".Unerw&APw-nscht|.Courrier ind&AOk-sirable|.&BCEEPwQwBDw-|Junk-E-Mail|Unerwu\u0308nscht"),
        (
            "spam",
            "[Gmail]/Spam|Ongewenste e-mail|Nevyžádaná pošta|İSTENMEYEN E-POSTA|Junk/Archive|Archive/Junk",
        ),
        ("trash", ".Gel&APY-schte Elemente|.Kosz|Éléments supprimés|Удаленные|Trash/Ham|Elementy usunięte"),
        ("drafts", ".INBOX.Entw&APw-rfe|[Gmail]/Wersje robocze"),
        ("sent", "Sent Items|Gesendete Objekte|Posta inviata|.Wys&AUI-ane|Sent.sbd/2024|送信済みﾒｰﾙ"),
        ("archive", "Archives/2024|INBOX.Archiv"),
        (None, "Ham Radio|spam-filter|R&D|Q&A-list|Café & co|Mail|2024||Sent to Bob"),
    ],
)
def test_roles_of_on_disk_names(role, names):
    roles = {name: special_use.get_path_role(name) for name in names.split("|")}
    assert roles == dict.fromkeys(names.split("|"), role)
