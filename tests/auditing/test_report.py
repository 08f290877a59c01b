import base64
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from cohorta.auditing.tally import shown_shares
from tests.auditing.tables import audit, simulated


def written(result, folder):
    """The JSON, the page, and the page's pictures decoded."""
    for name in ("audit.json", "audit.html"):
        result.save(folder / name)
    page = (folder / "audit.html").read_text()
    pictures = [base64.b64decode(code).decode() for code in re.findall(r'base64,([^"]+)', page)]
    return (folder / "audit.json").read_text(), re.sub(r'base64,[^"]+', "", page), pictures


def marked(seed):
    """Every marker is something that one to four patients hold."""
    table = simulated(300, seed).assign(
        mrn=[f"MARK-{seed}-{7919 * n + 11}" for n in range(300)],
        note=[f"MARK seen on visit {seed} {n} and sent home" for n in range(300)],
    )
    table.loc[:2, "stage"] = f"MARK rare {seed}"
    table.loc[3, ["age", "days", "marker", "admitted"]] = [876543, 765432, -654.321, pd.Timestamp("1987-06-05")]
    table.loc[4:6, "died"] = 2
    return table.assign(died=table["died"].map({0: "alive", 1: "dead", 2: "MARK cause"}))


@pytest.mark.parametrize("copied", [True, False])
def test_no_planted_marker_reaches_the_files(copied, tmp_path):
    real = marked(0)
    result = audit(
        real, real if copied else marked(1), marked(2), time="days", event="died", censored="alive", target="stage"
    )
    text, page, pictures = written(result, tmp_path)
    for shared in (text, page, repr(result), *(" ".join(re.findall(r"<!--(.*?)-->", own)) for own in pictures)):
        assert not re.search(r"MARK|876,?543|765,?432|654\.3|1987|[78]\.\d+e\+0?5", shared)
    assert len(pictures) == 3


def test_no_small_count_or_step_is_given():
    real, made, unseen = (simulated(400, seed).fillna(3.0) for seed in range(3))
    real.loc[:2, "marker"], real.loc[2:, "admitted"], real.loc[:1, "stage"] = np.nan, pd.NaT, "IV"
    figures = audit(real, pd.concat([made, real[:3]]), unseen, time="days", event="died").figures
    columns = figures["fidelity"]["columns"]
    assert columns["marker"]["missing"]["real"]["share"] == "fewer than 5"
    assert (columns["admitted"]["missing"]["real"]["count"], columns["admitted"]["bins"]) == (
        "all but fewer than 5",
        [],
    )
    assert columns["stage"]["bins"] == ["I", "II", "(other)"]  # Alone, the rare label's count is what the rest leave.
    assert not re.search(r"'(count|of)': [1-4]\b|\b[1-4] of \d", str(figures))
    shares = [s for own in columns.values() for s in own["real"]] + np.ravel(
        figures["fidelity"]["projection"]["real"]
    ).tolist()
    assert min(float(s) for s in shares if s != "fewer than 5" and float(s)) > 4.5 / 400
    times = figures["utility"]["survival"][0]["curves"]["times"]
    assert pd.cut(real["days"][real["died"] == 1], times).value_counts().min() >= 5
    assert (real["days"] > times[-1]).sum() >= 5


def test_counts_from_one_to_four_give_the_same_column_figures():
    def figures(count):
        rare = np.arange(600) < count
        usual = pd.DataFrame({"hiv": "no", "dose": 0.0, "arm": np.repeat(["a", "b"], [595, 5])})
        real = usual.assign(hiv=np.where(rare, "yes", "no"), dose=rare * 1.0, arm=usual["arm"].mask(rare))
        return audit(real, usual, kinds={"dose": "number"}).figures["fidelity"]["columns"]

    first, *others = map(figures, range(1, 5))
    assert others == [first] * 3
    assert (first["hiv"]["total_variation"], first["dose"]["ks"]) == (0, 0)


def test_the_other_shares_do_not_leave_a_hidden_count():
    few = np.array([False, False, True])
    shares = [shown_shares(np.array([300, 300 - count, count]), few, 600)[:2].tolist() for count in (1, 2)]
    assert shares == [[0.5, 0.5]] * 2


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.attributes, self.text = set(), set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.names.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_markup_stays_text_and_the_page_needs_no_network(tmp_path):
    names = {"age": "<script>x()</script>", "days": '"><a href=x>$\\frac$ 年', "stage": "<iframe src=x>"}
    tables = [simulated(150, seed).replace({"II": "<video onload=x>"}).rename(columns=names) for seed in range(3)]
    page = written(audit(*tables, time=names["days"], event="died", target=names["age"]), tmp_path)[1]
    tags = Tags(page)
    assert not tags.names & {"script", "a", "iframe", "video", "link"}
    assert not tags.attributes & {"href", "onload"}
    assert all(name in tags.text for name in [*names.values(), "<video onload=x>"])
    assert "http" not in page.replace("http-equiv", "")
    assert "anonymous" not in page
    assert tags.text.index("Disclosure: ") < tags.text.index("What was found")


def test_two_hundred_columns_are_all_there(tmp_path):
    rng = np.random.default_rng(0)
    tables = [pd.DataFrame(rng.normal(size=(100, 200))).add_prefix("gene ") for _ in range(3)]
    page = written(result := audit(*tables), tmp_path)[1]
    assert page.count("<b>gene ") == 200
    assert all(verdict.status != "fail" for verdict in result.verdicts.values())
