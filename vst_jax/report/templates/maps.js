const CELL = 15;
const RADIUS = 185;
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

function add(parent, name, attributes, text) {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, name));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  if (text) element.textContent = text;
  return element;
}

/** Sizes a figure to what it holds, so that no label is cut. Any may turn bold, so all are measured so. */
function fit(svg) {
  svg.classList.add("measured");
  const { x, y, width, height } = svg.getBBox();
  svg.classList.remove("measured");
  const margin = 0.01 * width;
  svg.setAttribute("viewBox", [x - margin, y - margin, width + 2 * margin, height + 2 * margin].join(" "));
}

function onArrow(svg, move) {
  svg.addEventListener("keydown", event => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    move(...ARROWS[event.key]);
  });
}

const named = node => `${node.word} (photo ${node.photo})`;

/** Draws M_C, and returns each node's two labels. */
function heatMap(svg, { nodes, m_c }, say) {
  const strongest = Math.max(...m_c.flat(), 1e-9);
  const square = (row, column) => ({ x: column * CELL, y: row * CELL, width: CELL - 1, height: CELL - 1 });
  let [row, column] = [0, 0];

  function point(newRow, newColumn) {
    [row, column] = [newRow, newColumn].map(index => Math.min(Math.max(index, 0), nodes.length - 1));
    cursor.setAttribute("transform", `translate(${column * CELL} ${row * CELL})`);
    cursor.setAttribute("visibility", "visible");
    const pair = `${named(nodes[row])} with ${named(nodes[column])}: ${m_c[row][column].toPrecision(2)}`;
    say(row == column ? named(nodes[row]) : pair);
  }

  const labels = nodes.map((node, i) => {
    const middle = (i + 0.5) * CELL;
    add(svg, "rect", { class: `colour-${node.colour}`, x: -7, y: i * CELL, width: 5, height: CELL });
    add(svg, "rect", { class: `colour-${node.colour}`, x: i * CELL, y: -7, width: CELL, height: 5 });
    m_c[i].forEach((chance, j) => {
      const cell = add(svg, "rect", { class: "cell", "fill-opacity": Math.sqrt(chance / strongest), ...square(i, j) });
      cell.addEventListener("pointerover", () => point(i, j));
    });
    return [
      add(svg, "text", { x: -11, y: middle, "text-anchor": "end" }, node.word),
      add(svg, "text", { transform: `translate(${middle} -11) rotate(-90)` }, node.word),
    ];
  });
  const cursor = add(svg, "rect", { class: "cursor", visibility: "hidden", ...square(0, 0) });
  onArrow(svg, (down, right) => point(row + down, column + right));
  fit(svg);
  return labels;
}

/** Draws the words on a circle with a line for every pair, and returns each node's label and the lines. */
function graph(svg, { nodes, m_c }, say) {
  const angle = index => (2 * Math.PI * index) / nodes.length - Math.PI / 2;
  const place = index => [RADIUS * Math.cos(angle(index)), RADIUS * Math.sin(angle(index))];
  const edges = [];
  let picked = -1;

  /** Picks out one word's edges, or none for -1. */
  function pick(index) {
    picked = index;
    const own = edges.filter(edge => edge.ends.includes(index) && edge.line.style.display != "none");
    const partners = own.sort((a, b) => b.chance - a.chance).map(edge => edge.ends.find(end => end != index));
    svg.classList.toggle("picking", index >= 0);
    edges.forEach(edge => edge.line.classList.toggle("picked", own.includes(edge)));
    labels.forEach((label, i) => label.classList.toggle("picked", i == index || partners.includes(i)));
    if (index < 0) return;
    const words = partners.map(i => nodes[i].word);
    const list = words.slice(0, 6).join(", ") + (words.length > 6 ? ` and ${words.length - 6} more` : "");
    say(`${named(nodes[index])} is joined to ${list || "no other word"}.`);
  }

  for (let i = 0; i < nodes.length; i++) {
    for (let j = 0; j < i; j++) {
      const [[x1, y1], [x2, y2]] = [place(i), place(j)];
      edges.push({ ends: [i, j], chance: m_c[i][j], line: add(svg, "line", { x1, y1, x2, y2 }) });
    }
  }
  const labels = nodes.map((node, i) => {
    const [cx, cy] = place(i);
    const isLeft = cx < -1e-6;
    const degrees = (angle(i) * 180) / Math.PI + (isLeft ? 180 : 0);
    const transform = `rotate(${degrees}) translate(${(isLeft ? -1 : 1) * (RADIUS + 11)} 0)`;
    const word = add(svg, "g", { class: "word" });
    word.addEventListener("pointerover", () => pick(i));
    word.addEventListener("pointerout", () => pick(-1));
    add(word, "circle", { class: `colour-${node.colour}`, cx, cy, r: 7 });
    return add(word, "text", { transform, "text-anchor": isLeft ? "end" : "start" }, node.word);
  });
  onArrow(svg, (down, right) => pick((Math.max(picked + down + right, -1) + nodes.length) % nodes.length));
  svg.addEventListener("blur", () => pick(-1));
  fit(svg);
  return { labels, edges };
}

function showWindow(section) {
  const maps = JSON.parse(section.querySelector("script").textContent);
  const slider = section.querySelector("input");
  const reset = section.querySelector("button");
  const say = text => (section.querySelector(".readout").textContent = text);
  const heatLabels = heatMap(section.querySelector(".heat"), maps, say);
  const { labels, edges } = graph(section.querySelector(".graph"), maps, say);

  function showStop() {
    const { tau, clique } = maps.stops[slider.value];
    const isOwn = slider.value == maps.model_stop;
    labels.forEach((label, i) => {
      for (const text of [label, ...heatLabels[i]]) text.classList.toggle("chosen", clique.includes(i));
    });
    for (const { ends, chance, line } of edges) {
      line.style.display = chance >= tau ? "" : "none";
      line.classList.toggle("chosen", ends.every(end => clique.includes(end)));
    }
    const joined = edges.filter(edge => edge.chance >= tau).length;
    const which = isOwn ? "The model chose a clique of" : "The largest clique among them has";
    const where = `At ${isOwn ? "the model's " : ""}τ = ${tau.toPrecision(2)}`;
    const found = clique.length ? `${which} ${clique.length} words.` : "There is no clique.";
    section.querySelector(".clique").textContent = `${where}, ${joined} of these ${edges.length} pairs are joined. ${found}`;
    slider.setAttribute("aria-valuetext", tau.toPrecision(2));
    reset.disabled = isOwn;
  }

  slider.addEventListener("input", showStop);
  reset.addEventListener("click", () => {
    slider.value = maps.model_stop;
    slider.focus();
    showStop();
  });
  // After Back, a browser may restore the slider's position without an input event.
  addEventListener("pageshow", showStop);
  showStop();
}

document.querySelectorAll(".window").forEach(showWindow);
