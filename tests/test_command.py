"""`python -m skmixture`, on folders as people save them."""

import io
import sys
import unicodedata
import zipfile

import numpy as np
import pytest

from skmixture.__main__ import main


def test_the_command_reads_a_folder_in_any_usual_encoding(tmp_path, capsys):
    for i, encoding in enumerate(["utf-8", "utf-8-sig", "utf-16", "cp1252"] * 2):
        text = ["café crème brûlée ", "stock bond yield "][i // 4] * (20 + i)
        (tmp_path / f"{i}.txt").write_text(text, encoding)
    (tmp_path / "picture.png").write_bytes(b"PNG\0 junk")
    main([str(tmp_path), "-k", "2"])
    header, *topics = capsys.readouterr().out.splitlines()
    assert header.startswith("8 documents, 6 words")
    assert {frozenset(line.split()[1:4]) for line in topics} == {
        frozenset(["café", "crème", "brûlée"]),
        frozenset(["stock", "bond", "yield"]),
    }
    with pytest.raises(SystemExit):
        main([str(tmp_path / "missing")])


def write(folder, subjects, common="", encoding="utf-8", form="NFC"):
    """Write 60 texts, each on one subject, half of whose words may be common ones."""
    rng = np.random.default_rng(0)
    for i in range(60):
        own = subjects[i % len(subjects)].split()
        words = [*rng.choice(own, 30), *rng.choice(common.split() or own, 30)]
        text = unicodedata.normalize(form, " ".join(rng.permutation(words)) + ".")
        (folder / f"{i}.txt").write_text(text, encoding)


def heads(output):
    return {frozenset(line.split()[1:4]) for line in output.splitlines()[1:]}


def expected(subjects):
    return {frozenset(subject.split()) for subject in subjects}


RUSSIAN = ["кошка собака лошадь", "деньги банк кредит"]


@pytest.mark.parametrize(
    ("subjects", "options"),
    [
        (["बिल्ली कुत्ता घोड़ा", "पैसा बैंक बाज़ार"], {}),
        (["고양이 개 동물", "은행 주식 돈"], {"form": "NFD"}),
        (["猫 小狗 动物", "银行 股票 钱"], {}),
        (["café crème brûlée", "forêt été rivière"], {"form": "NFD"}),
        (RUSSIAN, {"encoding": "cp1251"}),
        (["hund katze futter", "börse zins bank"], {"common": "der die und nicht"}),
        (["perro gato niño", "bolsa banco interés"], {"common": "que los para una"}),
    ],
)
def test_topics_are_whole_content_words(subjects, options, tmp_path, capsys):
    write(tmp_path, subjects, **options)
    main([str(tmp_path), "-k", "2"])
    output = capsys.readouterr().out
    assert output.startswith("60 documents, 6 words")
    assert heads(output) == expected(subjects)


def test_it_says_what_it_skipped_and_what_to_do(tmp_path, capsys):
    write(tmp_path, ["cat dog horse", "stock bond yield"])
    for i in range(2):
        with zipfile.ZipFile(tmp_path / f"{i}.docx", "w") as archive:
            archive.writestr("word/document.xml", "<w:t>letter</w:t>")
    (tmp_path / "all.CSV").write_text("id,text\n1,first row\n2,second row\n")
    main([str(tmp_path), "-k", "2"])
    output, notes = capsys.readouterr()
    assert output.startswith("60 documents, 6 words")
    assert "2 .docx files, such as 0.docx. Save each document" in notes
    assert "1 .csv file, such as all.CSV. Save each row" in notes
    with pytest.raises(SystemExit):
        main([str(tmp_path / "all.CSV")])
    assert "Save each row" in capsys.readouterr().err


def test_it_prints_on_a_console_that_lacks_the_letters(tmp_path, monkeypatch):
    write(tmp_path, RUSSIAN)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    main([str(tmp_path), "-k", "2"])
    sys.stdout.flush()
    printed = sys.stdout.buffer.getvalue().decode("unicode_escape")
    assert heads(printed) == expected(RUSSIAN)
