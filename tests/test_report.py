"""Figures, exports and pages, on the smoke model."""

import base64
import dataclasses
import html
import io
import json
import re
import shutil
import subprocess

import networkx as nx
import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.browser import CHROMIUM, QUIET, needs_chromium
from vst_jax import Inspector, Storyteller, UserError, report
from vst_jax.cli.main import run
from vst_jax.report.page_maps import page_maps

HOSTILE = "<img src=x onerror=alert(1)>\"'&{{7*7}}</script>"
# Uses the page as a reader would, and leaves what the page then says in its title.
PROBE = """<script>
const one = query => document.querySelector(query), all = query => [...document.querySelectorAll(query)], seen = {};
const press = (query, key) => one(query).dispatchEvent(new KeyboardEvent("keydown", { key }));
const drawn = () => ({
  edges: all("line").filter(line => line.style.display != "none").length,
  clique: all(".graph text.chosen").map(text => text.textContent),
});
const slid = (value, event) => (one("input").value = value, event(), drawn());
const input = () => one("input").dispatchEvent(new Event("input"));
all(".cell")[1].dispatchEvent(new Event("pointerover"));
seen.pair = one(".readout").textContent;
press(".heat", "ArrowRight");
seen.nextPair = one(".readout").textContent;
press(".graph", "ArrowRight");
seen.picked = all("line.picked").length;
seen.own = drawn();
seen.lowest = slid(0, input);
seen.highest = slid(99, input);
one("button").click();
seen.reset = drawn();
seen.restored = slid(0, () => dispatchEvent(new Event("pageshow")));
const inside = (a, b) => a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
const box = element => element.getBoundingClientRect();
seen.whole = all("svg text").every(text => inside(box(text), box(text.closest("svg"))));
seen.images = [...document.images].map(image => image.alt.startsWith("Photo"));
seen.fits = document.documentElement.scrollWidth <= innerWidth;
seen.text = document.body.innerText;
document.title = JSON.stringify(seen);
</script>"""


@pytest.fixture(scope="module")
def teller(model):
    return Storyteller.load(model)


@pytest.fixture(scope="module")
def story(teller, album):
    return teller.tell(album)


def labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_the_correlation_map_shows_the_right_cells_and_outlines_the_clique(story):
    maps = story.maps
    axes, nodes = report.correlation_map(maps, 4).axes[0], maps.strongest(4)
    np.testing.assert_array_equal(axes.images[0].get_array(), maps.m_c[np.ix_(nodes, nodes)])
    assert labels(axes.xaxis) == labels(axes.yaxis) == [maps.node(node)[1] for node in nodes]
    assert sum(patch.get_width() * patch.get_height() for patch in axes.patches) == len(maps.clique) ** 2
    assert len(labels(report.correlation_map(maps, None).axes[0].xaxis)) == sum(map(len, maps.candidates))


def test_the_exports_agree_with_the_maps_and_networkx_finds_the_plan(story):
    maps, (m_c, m_i), graph = story.maps, report.labelled(story.maps), report.to_networkx(story.maps)
    a, b = maps.clique[:2]
    assert (m_c.loc[maps.node(a), maps.node(b)], m_i[maps.node(a)]) == (maps.m_c[a, b], maps.m_i.flat[a])
    assert sorted(maps.clique) in map(sorted, nx.find_cliques(graph))
    assert (graph.nodes[a]["photo"], graph.nodes[a]["word"]) == maps.node(a)


@pytest.mark.slow
def test_the_other_figures_draw_their_data(story, model):
    maps, reasons = story.maps, Inspector.load(model).reasons(story)
    figures = [
        report.photo_maps(story, 3),
        report.clique_graph(maps),
        report.cliques_against_tau(maps),
        report.origins(reasons),
        report.attention(reasons, story.concepts[0][0]),
    ]
    assert all(figure._repr_png_().startswith(b"\x89PNG") for figure in figures)
    assert [bar.get_width() for bar in figures[0].axes[1].patches] == sorted(maps.m_i[0])[-3:]
    np.testing.assert_array_equal(figures[1].axes[1].collections[0].get_offsets()[:, 0], maps.scores[:8])
    assert figures[2].axes[1].lines[0].get_ydata()[-1] >= len(maps.clique) == len(figures[3].axes[0].patches)


def test_attention_follows_the_graph_and_each_candidate_has_a_seed(story, model):
    reasons = Inspector.load(model).reasons(story)
    np.testing.assert_allclose(reasons.maps.m_c, story.maps.m_c, atol=1e-5)
    size = story.maps.m_i.shape[1] + 1
    np.testing.assert_allclose(reasons.attention[:, :, [0, 1, 4 * size + 1]].sum(axis=-1), 1, atol=1e-5)
    assert not reasons.attention[:, :, :size, 2 * size :].any()
    assert not reasons.attention[:, :, size, :size].any()  # A photo draws on its own concepts alone.
    assert [origin.word for origin in reasons.origins if origin.photo == 2] == story.maps.candidates[2]
    assert all(
        origin.seed in story.tags[origin.photo] and (origin.strength or origin.seed == origin.word)
        for origin in reasons.origins
    )


def test_checkpoints_give_maps_and_the_last_is_the_models(model, data, prepared):
    example = prepared.split("val")[0]
    finished = Inspector.load(model)
    earlier = Inspector.load_checkpoints(model.parent, data)
    each = {step: inspector.maps(example) for step, inspector in earlier.items()}
    np.testing.assert_array_equal(each["step 720"].m_c, finished.maps(example).m_c)
    gold = finished.gold(example)
    assert all(word in example.tokenised[photo] or word == "like" for photo, word in map(gold.node, gold.clique))
    figure = report.compare_maps(each | {"$gold": gold})
    assert [axes.get_title() for axes in figure.axes if axes.get_title()] == [*each, "$gold"]


def test_a_story_is_told_again_with_another_tau_or_plan_and_no_photo_work(teller, story, monkeypatch):
    monkeypatch.setattr(teller, "_vision", None)
    assert teller.retell(story) == story
    weights = sorted(weight for *_, weight in report.to_networkx(story.maps).edges(data="weight"))
    higher = teller.retell(story, tau=weights[-8]).maps
    largest = max(map(len, nx.find_cliques(report.to_networkx(higher))))
    assert 2 <= len(higher.clique) == largest < len(story.maps.clique)
    assert len(teller.retell(story, tau=1.0).maps.clique) == 2
    assert teller.retell(story, plan=["boat, kite", [], [], [], ["crab"]]).concepts == [
        ["boat", "kite"],
        [],
        [],
        [],
        ["crab"],
    ]
    with pytest.raises(UserError, match="for each of the 5 photos"):
        teller.retell(story, plan=[["boat"]])


def test_a_story_shows_itself_with_its_plan_marked(story):
    fragment = story._repr_html_()
    assert fragment.count("<img ") == 5
    assert f"<mark>{story.sentences[1].split()[-1][:-1]}</mark>" in fragment


def test_the_page_is_small_and_holds_no_path_no_metadata_and_no_address(model, tmp_path, capsys):
    (exif := Image.Exif())[ExifTags.Base.Artist] = "Secret Name"
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (720, 720, 3), np.uint8))
    (folder := tmp_path / "private").mkdir()
    for number in range(5):
        noise.save(folder / f"{number}.jpg", exif=exif, comment="Secret Name")
    assert run(["tell", *map(str, folder.iterdir()), f"--model={model}", f"--html={tmp_path}/a.html"]) == 0
    page = (tmp_path / "a.html").read_text("utf-8")
    photos = list(map(base64.b64decode, re.findall(r'base64,([^"]+)', page)))
    assert (len(photos), len(page.encode()) < 2_000_000) == (10, True)
    assert not any(b"Secret" in data or Image.open(io.BytesIO(data)).getexif() for data in photos)
    assert not re.search("private|https?:", page)


def test_the_sliders_cliques_are_the_largest_that_networkx_finds(story):
    shown = page_maps(story.maps, range(5))
    m_c = np.array(shown["m_c"])
    for index, stop in enumerate(shown["stops"]):
        cliques = [set(clique) for clique in nx.find_cliques(nx.from_numpy_array(m_c >= stop["tau"]))]
        assert set(stop["clique"]) in cliques
        assert index == shown["model_stop"] or len(stop["clique"]) == max(map(len, cliques))
    assert m_c[tuple(shown["pairs"][0])] == m_c.max()


def test_the_reasons_set_apart_what_the_clique_did_not_choose(teller, story):
    page = report.story_page(teller.retell(story, plan=[["goat"], [], [], [], []], include="horse@2"))
    assert "<b>Added:</b> goat<" in page
    assert "<b>Included:</b> horse<" in page
    assert "<b>Tags:</b> horse" not in page


@pytest.mark.slow
def test_a_plain_page_has_every_sample_and_no_reason(model, album, tmp_path, capsys):
    flags = [f"--model={model}", "--samples=2", "--plain", f"--html={tmp_path}/a.html"]
    assert run(["tell", *map(str, album), *flags]) == 0
    printed = capsys.readouterr().out
    page = (tmp_path / "a.html").read_text("utf-8")
    passages = [line for line in printed.splitlines() if line.endswith(".")]
    assert len(passages) == 10
    assert all(passage in page for passage in passages)
    assert "A model wrote this story" in page
    assert not re.search(r"<script|Tags|\.png", page + printed)


def test_the_gallery_has_each_albums_photos_and_references(model, data, prepared, tmp_path):
    command = [
        "generate",
        f"--model={model}",
        f"--data={data}",
        f"--out={tmp_path}/a.jsonl",
        f"--html={tmp_path}/a.html",
    ]
    assert run([*command, f"--photos={data}/generated/vist"]) == 0
    page = html.unescape((tmp_path / "a.html").read_text("utf-8"))
    assert page.count("<img ") == 40
    assert all(f"<li>{' '.join(example.passages)}</li>" in page for example in prepared.split("test"))


@needs_chromium
def test_the_page_works_in_a_browser_at_a_phones_width_and_text_stays_text(story, album, tmp_path):
    photo = shutil.copy(album[0], tmp_path / f"{HOSTILE.replace('/', '')}.png")
    candidates = [[word + HOSTILE for word in words] for words in story.maps.candidates]
    maps, seen = (
        dataclasses.replace(story.maps, candidates=candidates),
        dataclasses.replace(story.seen, photos=[photo] * 5),
    )
    hostile = dataclasses.replace(
        story, sentences=[HOSTILE] * 5, tags=[[HOSTILE]] * 5, persona=HOSTILE, maps=maps, seen=seen
    )
    (tmp_path / "a.html").write_text(report.story_page(hostile).replace("</body>", f"{PROBE}</body>"), encoding="utf-8")
    command = [CHROMIUM, "--headless", *QUIET, f"--user-data-dir={tmp_path}/profile", "--window-size=390,800"]
    page = subprocess.run(
        [*command, "--dump-dom", (tmp_path / "a.html").as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    found = json.loads(html.unescape(re.search("<title>(.*)</title>", page)[1]))
    nodes = maps.strongest(6, eligible=True)
    first, second, third = (maps.node(node)[1] for node in nodes[:3])
    assert found["pair"].startswith(f"{first} (photo 1) with {second} (photo 1): ")
    assert float(found["pair"].split()[-1]) == pytest.approx(maps.m_c[nodes[0], nodes[1]], rel=0.05)
    assert found["nextPair"].startswith(f"{first} (photo 1) with {third} ")
    graph = report.to_networkx(maps).subgraph(nodes)
    assert found["picked"] == graph.degree[nodes[0]]
    assert found["lowest"]["edges"] >= found["own"]["edges"] == graph.size() > found["highest"]["edges"]
    assert sorted(found["own"]["clique"]) == sorted(maps.node(node)[1] for node in maps.clique)
    assert len(found["highest"]["clique"]) == 2
    assert (found["reset"], found["restored"]) == (found["own"], found["lowest"])
    assert (found["images"], found["fits"], found["whole"]) == ([True] * 10, True, True)
    assert found["text"].count(HOSTILE) >= 16
    assert photo.name in found["text"]


def test_a_long_albums_maps_or_none_at_all_are_refused_with_what_to_pass(model, album):
    story = Storyteller.load(model).tell(album * 2)
    for maps, message in ((story.maps, r"2 windows; .*story.maps.0."), (None, "only MCSM")):
        for name in ("correlation_map", "clique_graph", "cliques_against_tau", "labelled", "to_networkx"):
            with pytest.raises(UserError, match=message):
                getattr(report, name)(maps)
