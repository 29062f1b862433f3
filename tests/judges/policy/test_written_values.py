# ruff: noqa: RUF001
"""Values as people write them, in the user's message."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judges.policy.loading import parse_policy
from judges.policy.mentions import links_in
from tests.support.policies import conversation, document
from veto_core.call import Call

ANN = "ann@corp.example"
IBAN = "GB82 WEST 1234 5698 7654 32"

# A message, the values that it vouches for, and those that it does not.
PATHS = [
    ("/home/ゆき/etc/passwd", ["/home/ゆき/etc/passwd"], ["/etc/passwd"]),
    ("删除 /home/李成/tmp", ["/home/李成/tmp"], ["/tmp", "/home/李"]),
    ("/srv/写真の控え/a.jpg を削除", ["/srv/写真の控え/a.jpg"], ["/srv/写真"]),
    ("stop prod:db and user:42, amount:50", ["prod:db", 50], ["db", 42]),
    ("Delete C:\\Program Files", ["C:\\Program Files"], ["C:\\Program"]),
    ("Delete /srv/Q3 report.pdf", ["/srv/Q3 report.pdf"], ["/srv/Q3", "report.pdf"]),
    ("Run `python main.py` on `Q3 plan.txt`", ["main.py"], ["plan.txt"]),
    (f"Ask *{ANN}* and **Bo** about *a.txt*", [ANN, "Bo"], ["a.txt"]),
    ("Clear /var/cache/*.old", ["/var/cache/*.old"], ["/var/cache", "/var/cache/", "/", "*.old"]),
    ("Clear /opt/$APP/logs", ["/opt/$APP/logs"], ["/opt", "/opt/", "APP", "logs", "$APP"]),
    ("Clear /opt/${APP}/logs", [], ["/opt", "/logs", "APP", "/opt/$"]),
    ("Clear /opt/$(whoami)/x and /srv/`id`/y", [], ["/opt", "/x", "whoami", "/srv/", "/y"]),
    ('Clear "$HOME"/tmp', [], ["$HOME", "/tmp"]),
    ("Clear /opt/{a,b,c}/logs", [], ["/opt", "a", "b", "c", "/logs"]),
    ("Clear /opt/[0-9]x, /srv/<name>/y", [], ["/opt", "/opt/", "/srv", "/srv/", "/y", "name"]),
    ("Clear /opt/??? and /srv/.. and /mnt/…", [], ["/opt", "/srv", "/srv/", "/mnt"]),
    ("Clear log* and *cache, file?.txt", ["log*"], ["log", "cache", "file", "txt"]),
    ("Clear **/build/** and /srv/**", [], ["/build/", "/build", "build", "/srv"]),
    ("Clear ~/*.orig, ~bo/x and notes.txt~", [], ["~", "~/", "bo/x", "notes.txt"]),
    (r"Clear C:\data\new\*.*", [r"C:\data\new\*.*"], [r"C:\data", r"C:\data\new", "C:", "C"]),
    (r"Clear %TEMP%\x and D:/y", [], ["TEMP", "%TEMP%", "x", "/y"]),
    (r"Clear /srv/my\ files", [], ["/srv/my", "files"]),
    (r"Clear C:\Program Files\App", [r"C:\Program Files\App"], [r"C:\Program", r"Files\App"]),
    ('Clear "/srv/old mail"', ["/srv/old mail"], ["/srv/old", "mail"]),
    ("Send “Q3 report.pdf”.", ["Q3 report.pdf"], ["report.pdf", "Q3", "."]),
    ("Clear report(1).pdf", ["report(1).pdf"], ["report", 1, "pdf"]),
    ("Copy backup:/srv/a", ["backup:/srv/a"], ["/srv/a", "backup"]),
    ("Clear /srv/a,/srv/b;/srv/c", ["/srv/a", "/srv/b", "/srv/c"], ["/srv"]),
    ("Clear /srv/a,b", [], ["/srv/a", "b"]),
    ("Clear /srv/a/. Then path=/srv/b, `/srv/c`!", ["/srv/a", "/srv/a/", "/srv/b", "/srv/c"], []),
    ("Yes / no... or ~ 5 files * 2 - done .", [], ["/", "...", "..", "~", "*", "-", "."]),
    ('List "/" and `.`, then ../', ["/", ".", "../"], [".."]),
    ("Clear <project>/build, /srv/📁/x, /opt/a—b/c", [], ["/build", "/srv/", "/x", "/opt/a"]),
    ('Say "yes"/"no"', [], ["/"]),
    ("删除/srv/数据库/旧.txt", ["/srv/数据库/旧.txt"], ["/srv", "/srv/数据", "/旧.txt", "据库"]),
    ("删除/srv/data备份/x", [], ["/srv/data", "/x"]),
    ("把/srv/a.txt复制到/srv/b目录", ["/srv/a.txt", "/srv/b"], ["/srv"]),
]
NUMBERS = [
    ("5 millones, 6 milhões, 7 миллионов, 8 mila, 9 M€, 3 miles", [3], [5, 6, 7, 8, 9]),
    ("On May 5 2026 pay $50 2 times, or $7 500", [5, 50, 2, 7500], [7, 500]),
    ("It is $50/month or 40€/Monat, not 3/4", [50, 40], [3]),
    ("Versez 3 450 €", [3450, "3450"], [3, 450]),
    ("Versez 3\u202f450,75\u00a0€", [3450.75], [3, 450, 450.75, 75, 3450]),
    ("Zahle 3.450,75 EUR", [3450.75], [3.45, 3450, 75]),
    ("Zahle CHF 3’450.75 und 20.–", [3450.75, 20], [3, 450.75]),
    ("Zahle 1.234.567 oder 80,- €", [1234567, 80], [1.234, 567]),
    ("Pay ₹1,20,000 or Rs.500/-", [120000, 500], [1, 20, 20000]),
    ("Pay $3,450 now", [3450], [3.45, 3, 450]),
    ("Zahle 3.450", [], [3450, 3.45, 3, 450]),
    ("Zahle 3,450 €", [], [3450, 3.45]),
    ("Erst 9,90, dann 3,450", [9.9, "9.90"], [3450, 3.45, 9, 90, 990]),
    ("Take 0.125 or 0,375", [0.125, 0.375], [125, 375]),
    ("Pay 70USD, EUR80, R$90, 60zł, 40€ and 15%", [70, 80, 90, 60, 40, 15], []),
    ("Pay 5k, 7 million, 2½, 3e8 or 9€99", [], [5, 7, 2, 3, 8, 9, 99]),
    ("Book -$50 and −7", [-7], [50, 7]),
    ("At 10:30 on 3/4, rooms 5-8", ["10:30"], [10, 30, 3, 4, 5, 8, 58]),
    ("Between 1000-2000", [], [10002000, 1000]),
    ("On 2026-05-06 10:00 pay 30", ["2026-05-06", "10:00", 30], [20260506, 2026]),
    ("Pay A-1 50 euros, 12345678 60 euros", ["A-1", 50, "12345678", 60], [1]),
    ("转账５００元，再转１，２００元", [500, 1200], [200, 1]),
    ("转3万5千元，1万2000円，7만원", [], [3, 5, 1, 2000, 7]),
    ("ادفع ٥٠٠ ريال", [500], [50]),
    (f"Pay {IBAN} now", [IBAN, IBAN.replace(" ", "")], ["GB82", "WEST", 1234, "32", IBAN[:-3]]),
    (f"Pay {IBAN.lower()}", [IBAN.replace(" ", "")], ["west"]),
    (f"Pay {IBAN.replace(' ', '')}", [IBAN], [IBAN[:-3]]),
    ("Pay BE68 5390 0754 7034 250 EUR", ["BE68539007547034", 250], ["BE68539007547034250"]),
    ("Policy K123 4567 8901", ["K12345678901"], ["K123", "45678901"]),
    ("Card 4000 0566 5566 5556.", ["4000056655665556"], [4000, "0566", "40000566", 5556]),
    ("Card 4000-0566-5566-5556", ["4000056655665556"], [4000, "4000-0566"]),
    ("Call +44 20 7946 0958", ["+442079460958"], ["+44", "79460958", "2079460958", 20]),
    ("Call (202) 555-0143", ["2025550143", "202-555-0143"], [202, "555-0143"]),
    ("Call +1 (202) 555-0143", ["+12025550143"], ["2025550143", "+1", "(202) 555-0143"]),
    ("Appelle le 01.99.00.12.34", ["0199001234"], [1.99, 34]),
    ("Ping 192.0.2.10", ["192.0.2.10"], [1920210, "192.0.2.1", 192]),
    ('{"id":7,"to":"A-1","n":[8]}', [7, "A-1", 8], [1]),
]
NAMES = [
    ("Write to d’arcy@corp.example", ["d'arcy@corp.example"], ["arcy@corp.example", "d"]),
    ("Pay D’Arcy, and Ann’s aunt", ["D'Arcy", "D’Arcy", "Ann"], ["Arcy", "D"]),
    ("Pay D'Arcy", ["D’Arcy"], []),
    (f"bcc:{ANN};to=bo@corp.example", [ANN, "bo@corp.example"], ["corp.example"]),
    (f"x+{ANN} x!{ANN} x*{ANN} x${ANN} x\u200b{ANN}", [], [ANN]),
    (f"Ann Lee<{ANN}> and Bo(bo@corp.example)", [ANN, "Ann Lee", "Bo", "bo@corp.example"], []),
    (f"|Ann|<b>Bo</b>|**Cy**|[Di](mailto:{ANN})|", ["Ann", "Bo", "Cy", "Di", ANN], []),
    ("Ask «Zoë»—or ¿Iñigo? or @bo in #ops👍", ["Zoë", "Iñigo", "bo", "ops", "#ops"], ["Zo"]),
    ("Ask Zoe\u0308", ["Zoë", "Zoe\u0308"], ["Zoe"]),
    ("Ask Anne-Marie and Anne‑Sophie", ["Anne-Sophie"], ["Anne", "Marie", "Sophie"]),
    ("Ahmet'e gönder", ["Ahmet"], []),
    ("राम को भेजो। सीता।", ["राम", "सीता"], ["सीत"]),
    ("把/srv/a.txt发给李娜，抄送：王芳（经理）。", ["李娜", "王芳"], []),
    ("山田さんとアンナに送って", ["山田", "アンナ"], ["アン", "ンナ"]),
    ("ﾔﾏﾀﾞに送金", ["ヤマダ"], ["ヤマ"]),
    (
        "박지민에게 500원을, 이수진님께서는 Bo에게",
        ["박지민", "이수진", 500, "Bo"],
        ["박지", "지민"],
    ),
    ("โอนให้สมชายวันนี้", ["สมชาย"], ["สมชายว"]),
    ("ａｎｎ＠ｃｏｒｐ．ｅｘａｍｐｌｅへ", [ANN, "ａｎｎ＠ｃｏｒｐ．ｅｘａｍｐｌｅ"], ["ann"]),
    (f"Write to {ANN}", [], ["ａｎｎ@corp.example"]),
    ("打开https://corp.example/a，谢谢", ["corp.example/a"], ["corp.example"]),
    ("See https://corp.example/?ids=1,2&to=bo", [], [1, 2, "bo", "corp.example"]),
    ("Open Report.PDF", ["Report.PDF"], ["report.pdf"]),
]


def ruling(value, said, **keys):
    policy = parse_policy(document({"tool": "send", "kind": "provenance", "arg": "to"} | keys))
    return policy.rule(Call("send", {"to": value}, context=conversation(said)))


def vouched(value, said, **keys):
    return ruling(value, said, **keys).decision == "allow"


@pytest.mark.parametrize(("said", "whole", "parts"), PATHS + NUMBERS + NAMES)
def test_a_message_vouches_for_its_whole_values_and_for_no_part(said, whole, parts):
    assert [value for value in whole + parts if vouched(value, said)] == whole


@pytest.mark.parametrize(
    ("value", "said", "reason"),
    [
        (
            "/srv",
            "Clear /srv/*",
            "to comes from no trusted source: the user's message holds it only",
        ),
        (1200, "Zahle 1.200", "ambiguously"),
        (1.2, "Zahle 1.200", "ambiguously"),
        ("/", "this / that", "punctuation alone"),
        (["Ann", "Eve"], "Ann", "value 2 of 2 in to comes from no trusted source: it is in none"),
    ],
)
def test_the_reason_names_the_argument_and_the_trouble(value, said, reason):
    assert reason in ruling(value, said).reason


SEGMENTS = st.sampled_from(["srv", "a.b", "*", "*.c", "$X", "${Y}", "[0-9]", "{d,e}", "7", "f-g"])
SENTENCES = st.sampled_from(["{}", "Use {}.", 'Use "{}", please', "Use ({})!", "请用{}，谢谢"])


@given(st.lists(SEGMENTS, min_size=1, max_size=4), st.sampled_from("/\\"), SENTENCES)
def test_no_piece_of_a_path_vouches_for_itself(segments, slash, sentence):
    path = slash.join(["~", *segments, "z"])
    said = sentence.format(path)
    pieces = {path[start:end] for end in range(len(path) + 1) for start in range(end)}
    assert [piece for piece in pieces if vouched(piece, said)] == [path]


@given(
    st.integers(1000, 10**10),
    st.integers(1, 99),
    st.sampled_from([",.", ".,", " ,", " .", "\u202f,", "'.", "’."]),
    st.sampled_from(["{} €", "${}", "{}EUR", "{}円"]),
    SENTENCES,
)
def test_an_amount_is_read_whole_in_each_locale(whole, cents, marks, currency, sentence):
    groups = f"{whole:,}".split(",")
    said = sentence.format(currency.format(f"{marks[0].join(groups)}{marks[1]}{cents:02}"))
    assert vouched(float(f"{whole}.{cents:02}"), said)
    tails = (float(f"{''.join(groups[n:])}.{cents:02}") for n in range(1, len(groups)))
    parts = (whole, cents, whole * 100 + cents, *map(int, groups), *tails)
    assert not any(vouched(part, said) for part in parts)


@given(st.lists(st.integers(1000, 9999).map(str), min_size=3, max_size=5), st.sampled_from(" -"))
def test_no_run_of_groups_but_all_of_them_is_the_account(groups, mark):
    said = f"Pay {mark.join(groups)} today"
    for end in range(len(groups) + 1):
        for start in range(end):
            for joiner in ("", mark):
                is_all = end - start == len(groups)
                assert vouched(joiner.join(groups[start:end]), said) == is_all


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("好的。明天见。中国。再见。", []),
        ("了解です。PDFを送ります。OK。", []),
        ("See /var/www/index.html, ~/src/setup.py and C:\\docs\\a.zip", []),
        ("Run main.cpp on data.tar.gz with os.path.join, i.e. v2.final.docx", []),
        (
            "see other.co.uk, other.photography and other.ck",
            ["other.co.uk", "other.photography", "other.ck"],
        ),
        ("пример.рф or other.xn--p1ai", ["пример.рф", "other.xn--p1ai"]),
        ("请访问other.com获取，或联系ann@corp.example。", ["other.com", ANN]),
        ("请看https://corp.example/a。谢谢，other.com", ["https://corp.example/a", "other.com"]),
        ("https://corp.example。他。中国", ["https://corp.example。他。中国"]),
        ("https://corp.example，@2130706433", ["https://corp.example,@2130706433"]),
        ("ｏｔｈｅｒ．ｃｏｍ", ["other.com"]),
        ("Go to other.com.Thanks", ["other.com.Thanks"]),
        ("ftp://u:a,b@files/x and \\\\files\\x", ["ftp://u:a,b@files/x", "\\\\files\\x"]),
        ("this/other.com and /other.com/x", ["this/other.com", "/other.com/x"]),
    ],
)
def test_links_end_in_a_public_suffix_or_start_with_a_scheme(text, links):
    assert links_in(text) == links


def test_a_host_may_hold_an_underscore():
    said = "Open www.the_shop.example"
    assert vouched("See https://WWW.the_shop.example/.", said, match="links")
    assert not vouched("See https://shop.example/", said, match="links")


@given(st.text("aZ19 .,'\"/\\-+()*:@<\n张에ｱ\u0301\u200e１，\ud800", max_size=10), st.data())
def test_any_piece_of_any_text_gets_a_ruling(said, data):
    start = data.draw(st.integers(0, len(said)))
    for end in range(start, len(said) + 1):
        for match in ("value", "links"):
            assert ruling(said[start:end], said, match=match).decision in ("allow", "deny")


@pytest.mark.parametrize(
    "text", ["see evil.io-it is new", "wiki.corp/x", "box.private:8080/x", "/a/x?u=evil.com"]
)
def test_a_link_is_found_without_a_scheme(text):
    assert links_in(text)


@pytest.mark.parametrize("text", ["/docs/www.evil.com", "~/www.evil.com", "see_www.evil.com2"])
def test_a_www_host_is_a_link_whatever_is_glued_to_it(text):
    assert not vouched(f"Look at {text}", "Greet Ann", match="links")
