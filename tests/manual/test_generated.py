from tools.generate import generated


def test_every_generated_file_is_current():
    stale = [str(path) for path, text in generated().items() if path.read_text() != text]

    assert stale == [], "Run `make generate`."
