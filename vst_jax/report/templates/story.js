const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"];

function add(parent, name, attributes, text) {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, name));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  if (text) element.textContent = text;
  return element;
}

function heatMap(section, { nodes, chosen, m_c }) {
  const svg = section.querySelector(".heat"), margin = 90, cell = 428 / nodes.length, top = Math.max(...m_c.flat(), 1e-9);
  const at = index => margin + index * cell, named = index => `${nodes[index].word} (photo ${nodes[index].photo})`;
  nodes.forEach((node, i) => {
    const label = { class: chosen[i] ? "chosen" : "", "font-size": Math.min(13, cell * 0.95), "dominant-baseline": "middle" };
    add(svg, "text", { ...label, x: margin - 9, y: at(i + 0.5), "text-anchor": "end" }, node.word);
    add(svg, "text", { ...label, transform: `translate(${at(i + 0.5)} ${margin - 9}) rotate(-90)` }, node.word);
    const fill = COLOURS[node.photo - nodes[0].photo];
    add(svg, "rect", { x: margin - 6, y: at(i), width: 4, height: cell, fill });
    add(svg, "rect", { x: at(i), y: margin - 6, width: cell, height: 4, fill });
    nodes.forEach((_, j) => {
      const shade = { fill: chosen[i] && chosen[j] ? "#c2410c" : "#0b4f8a", "fill-opacity": Math.sqrt(m_c[i][j] / top) };
      const square = add(svg, "rect", { class: "cell", x: at(j), y: at(i), width: cell - 0.5, height: cell - 0.5, ...shade });
      square.addEventListener("pointerover", () => {
        section.querySelector(".pair").textContent = `${named(i)} and ${named(j)}: ${m_c[i][j].toFixed(4)}`;
      });
    });
  });
}

function graph(section, { nodes, chosen, m_c, tau }) {
  const svg = section.querySelector(".graph"), slider = section.querySelector("input"), edges = [];
  const angle = index => (2 * Math.PI * index) / nodes.length - Math.PI / 2;
  const place = index => [175 * Math.cos(angle(index)), 175 * Math.sin(angle(index))];
  nodes.forEach((_, i) => nodes.slice(0, i).forEach((_, j) => {
    const [[x1, y1], [x2, y2]] = [place(i), place(j)], stroke = chosen[i] && chosen[j] ? "#c2410c" : "#9db4c9";
    edges.push([m_c[i][j], add(svg, "line", { x1, y1, x2, y2, stroke, "stroke-opacity": 0.5 })]);
  }));
  nodes.forEach((node, i) => {
    const [cx, cy] = place(i), left = cx < -1e-6, degrees = (angle(i) * 180) / Math.PI + (left ? 180 : 0);
    add(svg, "circle", { cx, cy, r: 5, fill: COLOURS[node.photo - nodes[0].photo] });
    add(svg, "text", {
      class: chosen[i] ? "chosen" : "", "font-size": 13, "dominant-baseline": "middle", "text-anchor": left ? "end" : "start",
      transform: `rotate(${degrees}) translate(${left ? -184 : 184} 0)`,
    }, node.word);
  });
  // The slider is logarithmic, from a quarter of the search's τ to the strongest pair.
  const low = tau / 4, span = Math.log(Math.max(...m_c.flat(), tau) / low);
  function draw(threshold) {
    for (const [value, line] of edges) line.style.display = value >= threshold ? "" : "none";
    section.querySelector(".count").textContent = `${edges.filter(([value]) => value >= threshold).length} pairs pass ` +
      `τ = ${threshold.toPrecision(2)}. The search stopped at ${tau.toPrecision(2)}, where all the orange words are joined.`;
  }
  slider.addEventListener("input", () => draw(low * Math.exp((span * slider.value) / 100)));
  slider.value = (100 * Math.log(tau / low)) / span;
  draw(tau);
}

JSON.parse(document.getElementById("windows").textContent).forEach((window, index) => {
  const section = document.querySelectorAll(".why")[index];
  heatMap(section, window);
  graph(section, window);
});
