// The local page. The server holds the state; this shows it, and sends the user's jobs one after another.
// Names and stories go into the page as text alone.

import { chosenFiles, droppedFiles } from "./drop.js";

const POLL_MILLISECONDS = 300;
const LISTED_REFUSALS = 10;
const byId = (id) => document.getElementById(id);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

let state;
let queue = Promise.resolve();
let waiting = 0; // The number of actions that are not done.
const unsent = new Map(); // The fields whose text the server lacks, each with the last event that changed it.
const drawn = {}; // The part of the state that each part of the page was last drawn from.

// Talking to the server.

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer. Is “vst serve” still running?");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

async function refresh() {
  state = await ask("state");
  draw();
}

async function followWhile(condition) {
  await refresh();
  while (condition()) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    await refresh();
  }
}

async function runJob(name, given, onceBegun) {
  await ask(name, { method: "POST", body: JSON.stringify(given) });
  if (onceBegun) await refresh().then(onceBegun);
  await followWhile(() => state.busy);
  if (state.error) throw new Error(state.error);
}

/** Runs an action after those before it, and shows any error. An error stays until the user acts again. */
function act(action) {
  byId("error").textContent = "";
  waiting += 1;
  queue = queue
    .then(action)
    .catch((error) => (byId("error").textContent = error.message))
    .finally(() => {
      waiting -= 1;
      followWarmUp();
    });
}

/** Shows the model's warming up until that is done, or until the user's next action takes over the asking. */
function followWarmUp() {
  if (!state?.doing || waiting) return;
  clearTimeout(followWarmUp.timer);
  followWarmUp.timer = setTimeout(() => waiting || refresh().then(followWarmUp), POLL_MILLISECONDS);
}

async function upload(given) {
  const shown = given.filter(({ name }) => !/(^|\/)\./.test(name));
  const refusals = [];
  for (const [done, { file, name }] of shown.entries()) {
    showProgress(`Reading file ${done + 1} of ${shown.length}…`, done / shown.length);
    if (!state.accepted.some((suffix) => name.toLowerCase().endsWith(suffix))) {
      refusals.push(`${name}: is no photo in a known format`);
    } else if (file.size > state.max_bytes) {
      refusals.push(`${name}: is past the limits. ${state.limits}`);
    } else {
      const path = `files?${new URLSearchParams({ name })}`;
      await ask(path, { method: "PUT", body: file }).catch((error) => refusals.push(error.message));
    }
  }
  const lines = refusals.slice(0, LISTED_REFUSALS);
  if (refusals.length > lines.length) lines.push(`${refusals.length - lines.length} more files were not taken.`);
  byId("refused").replaceChildren(...lines.map((textContent) => element("li", { textContent })));
  await (refusals.length < shown.length ? runJob("pick", {}) : refresh());
}

/** Changes the album's list of ids in place with `change`, and then puts the focus on the first of some choices. */
function arrange(change, ...focus) {
  act(async () => {
    const photos = state.photos.map((photo) => photo.id);
    change(photos);
    await runJob("arrange", { photos });
    const targets = [...focus, "#pick input"].map((selector) => document.querySelector(selector));
    targets.find((target) => target && !target.disabled).focus();
  });
}

// Drawing.

function showProgress(text, share) {
  if (byId("status").textContent !== text) byId("status").textContent = text;
  byId("progress").hidden = !text;
  if (share) byId("progress").value = share;
  else byId("progress").removeAttribute("value");
}

function draw() {
  const passages = state.story?.arriving ? state.story.passages : [];
  showProgress(state.doing, passages.filter((passage) => passage.text).length / passages.length);
  byId("drop").hidden = state.folder !== null;
  byId("album").hidden = byId("telling").hidden = !state.photos.length;
  byId("story").hidden = !state.story;
  drawIfChanged(drawChoices, [state.voices, state.limits]);
  drawIfChanged(drawAlbum, [state.photos, state.left_out]);
  if (state.story) {
    drawIfChanged(drawCards, [state.story.passages.map(({ id, heading }) => ({ id, heading }))]);
    fillStory(state.story);
  }
}

function drawIfChanged(drawPart, parts) {
  const text = JSON.stringify(parts);
  if (drawn[drawPart.name] !== text) drawPart(...parts);
  drawn[drawPart.name] = text;
}

function drawChoices(voices, limits) {
  const options = voices.map(({ name, line }) => new Option(`${name}: ${line}`, name));
  byId("tell").persona.append(...options);
  byId("limits").textContent = limits;
}

function card(template, photo) {
  const item = byId(template).content.firstElementChild.cloneNode(true);
  item.dataset.id = photo.id;
  item.querySelector("img").src = `photos/${photo.id}`;
  return item;
}

function drawAlbum(photos, leftOut) {
  const source = state.folder === null ? "" : ` in ${state.folder}`;
  byId("picked-summary").textContent = `Picked ${photos.length} of ${photos.length + leftOut.length} photos${source}.`;
  byId("pick").count.value = photos.length;
  byId("picked").replaceChildren(...photos.map((photo, place) => pickedCard(photo, place, photos.length)));
  const open = [...document.querySelectorAll("details[open]")].map((details) => details.dataset.reason);
  const groups = Map.groupBy(leftOut, (photo) => photo.reason);
  byId("left-out").replaceChildren(...[...groups].map(([reason, group]) => leftOutGroup(reason, group, open)));
}

function pickedCard(photo, place, count) {
  const item = card("picked-card", photo);
  item.querySelector(".name").textContent = `${place + 1}. ${photo.name}`;
  const move = (step) => (ids) => {
    const from = ids.indexOf(photo.id);
    if (from >= 0) ids.splice(Math.max(from + step, 0), 0, ...ids.splice(from, 1));
  };
  const remove = (ids) => ids.splice(0, ids.length, ...ids.filter((id) => id !== photo.id));
  const actions = {
    earlier: [`Move ${photo.name} earlier`, place === 0, move(-1)],
    later: [`Move ${photo.name} later`, place === count - 1, move(1)],
    remove: [`Leave out ${photo.name}`, count === 1, remove],
  };
  for (const [name, [label, disabled, change]] of Object.entries(actions)) {
    const same = `#picked [data-id="${photo.id}"] [data-do="${name}"]`;
    const near = `#picked li:nth-child(${Math.min(place + 1, count - 1)}) button:enabled`;
    const own = `#picked [data-id="${photo.id}"] button:enabled`;
    const onclick = () => arrange(change, same, own, near);
    Object.assign(item.querySelector(`[data-do="${name}"]`), { title: label, ariaLabel: label, disabled, onclick });
  }
  return item;
}

function leftOutGroup(reason, photos, open) {
  const details = element("details", { open: open.includes(reason) });
  const list = element("ul", { className: "cards" });
  details.dataset.reason = reason;
  details.append(element("summary", { textContent: `Left out, ${reason}: ${photos.length}` }), list);
  // A group may have thousands of photos, so its cards are made only once it is opened.
  details.ontoggle = () => list.replaceChildren(...(details.open ? photos.map(leftOutCard) : []));
  return details;
}

function leftOutCard(photo) {
  const item = card("left-out-card", photo);
  item.querySelector(".name").textContent = photo.name;
  // It goes after the photo that was taken last before it.
  const add = (ids) => {
    const before = state.photos.filter((other) => other.rank < photo.rank);
    const latest = before.toSorted((one, other) => one.rank - other.rank).at(-1);
    ids.splice(ids.indexOf(latest?.id) + 1, 0, photo.id);
  };
  const onclick = () => arrange(add, `#picked [data-id="${photo.id}"] button:enabled`);
  Object.assign(item.querySelector("button"), { ariaLabel: `Add ${photo.name}`, onclick });
  return item;
}

function drawCards(passages) {
  const items = passages.flatMap((passage, place) => {
    const number = place + 1;
    const item = card("passage-card", passage);
    const text = item.querySelector("textarea");
    item.querySelector("img").alt = `Photo ${number}`;
    text.ariaLabel = `Passage ${number}`;
    keepTyped(text, "edit", { number });
    const onclick = () => act(() => runJob("redo", { number }));
    Object.assign(item.querySelector("button"), { ariaLabel: `Write it again: passage ${number}`, onclick });
    const heading = element("li", { className: "chapter", textContent: passage.heading });
    return passage.heading ? [heading, item] : [item];
  });
  byId("passages").replaceChildren(...items);
}

function fillStory(story) {
  const fields = [byId("title"), ...byId("passages").querySelectorAll("textarea")];
  const texts = [story.title, ...story.passages.map((passage) => passage.text)];
  for (const [place, field] of fields.entries()) {
    if (!unsent.has(field) && field.value !== texts[place]) field.value = texts[place];
    field.readOnly = story.arriving;
  }
  for (const button of byId("passages").querySelectorAll("button")) button.disabled = story.arriving;
  byId("saving").hidden = story.arriving;
  const ids = (photos) => photos.map((photo) => photo.id).join();
  byId("stale").hidden = ids(story.passages) === ids(state.photos);
}

// The user's actions.

/** Sends a field's text once the user leaves it. Until the server has answered, nothing is drawn over it. */
function keepTyped(field, job, given) {
  field.oninput = (event) => unsent.set(field, event);
  field.onblur = () => {
    const lastChange = unsent.get(field);
    const text = field.value;
    if (!lastChange) return;
    act(() =>
      runJob(job, { ...given, text }).finally(() => {
        if (unsent.get(field) === lastChange) unsent.delete(field);
        draw();
      }),
    );
  };
}

keepTyped(byId("title"), "rename", {});

byId("pick").onsubmit = (event) => {
  event.preventDefault();
  const count = event.target.count.valueAsNumber;
  act(() => runJob("pick", { count }));
};

byId("tell").onsubmit = (event) => {
  event.preventDefault();
  if (state.story?.arriving) return;
  const given = { about: event.target.about.value, persona: event.target.persona.value || null };
  act(async () => {
    if (state.has_own_words && !confirm("A new story replaces the words that you typed.")) return;
    byId("story").hidden = false;
    byId("story-heading").focus();
    await runJob("tell", given, () => byId("story").scrollIntoView());
  });
};

// A link is followed only once the last edit has reached the server.
for (const link of byId("saving").children) {
  link.onclick = (event) => {
    if (!waiting) return;
    event.preventDefault();
    queue.then(() => link.click());
  };
}

for (const [button, input] of [["choose-files", byId("files")], ["choose-folder", byId("folder")]]) {
  byId(button).onclick = () => input.click();
  input.onchange = () => {
    const files = chosenFiles(input);
    input.value = "";
    act(() => upload(files));
  };
}

document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  document.body.classList.remove("dragging");
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  const files = droppedFiles(event.dataTransfer);
  act(async () => upload(await files));
};

act(async () => {
  await followWhile(() => state.busy);
  if (state.error) throw new Error(state.error);
});
