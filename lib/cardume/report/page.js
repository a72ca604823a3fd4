// Draws the map, the table and the charts from the page's data. The user's words are only ever text.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const METRES_PER_DEGREE = 111195;
const SVG_POINTS = 4000; // more are drawn with WebGL
const ROWS_AT_ONCE = 200;

const AXIS = { automargin: true, gridcolor: "#edf0f4", zeroline: false, title: { standoff: 8 } };
const THEME = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#566175" },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    xaxis: AXIS,
    yaxis: AXIS,
    showlegend: false,
    hovermode: "closest",
    barmode: "overlay",
  },
};

function unpack(base64, Type) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Type(bytes.buffer);
}

function element(parent, tag, text) {
  const child = parent.appendChild(document.createElement(tag));
  if (text !== undefined) child.textContent = text;
  return child;
}

class ClusterMap {
  constructor(data) {
    this.data = data;
    this.node = document.getElementById("map");
    this.clusters = unpack(data.clusters, Int32Array);
    [this.x, this.y] = this.coordinates(data.points);
  }

  coordinates(base64) {
    const packed = unpack(base64, Float32Array);
    return [0, 1].map((axis) => {
      const values = new Float64Array(packed.length / 2);
      for (let at = 0; at < values.length; at++) {
        values[at] = this.data.origin[axis] + this.data.scale[axis] * packed[2 * at + axis];
      }
      return values;
    });
  }

  // The length on the ground of a unit of x, as a share of that of y, around these latitudes.
  narrowing([south, north]) {
    if (!this.data.onGlobe || north - south > 100) return 1;
    return Math.max(Math.cos(((south + north) / 2) * (Math.PI / 180)), 0.01);
  }

  traces() {
    const count = this.x.length;
    const type = count > SVG_POINTS ? "scattergl" : "scatter";
    const marker = { size: count > 50000 ? 3 : count > SVG_POINTS ? 4 : count > 500 ? 5 : 8, opacity: 0.8 };
    const outlines = this.data.outlines.map(([color, packed]) => {
      const [x, y] = this.coordinates(packed);
      return { type, mode: "lines", x, y, line: { color, width: 1.2 }, hoverinfo: "skip" };
    });
    let start = 0;
    const points = this.data.runs.filter(([, size]) => size).map(([color, size]) => {
      const own = [start, (start += size)];
      const name = this.clusters[own[0]] < 0 ? "noise" : "cluster %{customdata}";
      return {
        type,
        mode: "markers",
        x: this.x.subarray(...own),
        y: this.y.subarray(...own),
        customdata: this.clusters.subarray(...own),
        marker: { ...marker, color },
        hovertemplate: name + "<br>%{x:.7~g}, %{y:.7~g}<extra></extra>",
      };
    });
    return [...points, ...outlines];
  }

  badge({ x, y, text, colour }) {
    const box = { bgcolor: "white", bordercolor: colour, font: { color: colour, weight: 700 } };
    return { x, y, text, ...box, showarrow: false, xanchor: "left", yanchor: "bottom", xshift: 3, yshift: 3 };
  }

  async draw(onPick) {
    const { frame, labels, onGlobe, keepsProportions, badges } = this.data;
    const [xaxis, yaxis] = [0, 1].map((axis) => ({
      title: { text: labels[axis] },
      range: [...frame[axis]],
      ticksuffix: onGlobe ? "°" : "",
      visible: labels[axis] !== "",
      automargin: false, // which would draw all the points again
    }));
    if (keepsProportions) Object.assign(yaxis, { scaleanchor: "x", scaleratio: 1 / this.narrowing(frame[1]) });
    const annotations = badges.map((badge) => this.badge(badge));
    const margin = { t: 28, l: yaxis.visible ? 76 : 10, b: 46 };
    const layout = { template: THEME, xaxis, yaxis, annotations, margin, dragmode: "pan" };
    await Plotly.newPlot(this.node, this.traces(), layout, {
      responsive: true,
      plotGlPixelRatio: devicePixelRatio,
      scrollZoom: true,
      displaylogo: false,
      displayModeBar: true,
      doubleClick: "reset",
      modeBarButtons: [["zoomIn2d", "zoomOut2d", "zoom2d", "pan2d", "resetScale2d", "toImage"]],
    });
    this.node.on("plotly_click", (event) => onPick(event.points[0].customdata));
    this.node.on("plotly_afterplot", () => this.drawScale());
    this.drawScale();
  }

  drawScale() {
    const { onGlobe, metres } = this.data;
    if (!onGlobe && !metres) return;
    const { xaxis, yaxis } = this.node.layout;
    const latitude = Math.min(Math.abs(yaxis.range[0] + yaxis.range[1]) / 2, 89.9);
    const perUnit = metres || METRES_PER_DEGREE * Math.cos(latitude * (Math.PI / 180));
    const pixels = this.node.querySelector(".nsewdrag").getBoundingClientRect().width;
    const perPixel = (perUnit * (xaxis.range[1] - xaxis.range[0])) / pixels;
    const power = 10 ** Math.floor(Math.log10(120 * perPixel));
    const length = power * [5, 2, 1].find((step) => step * power <= 120 * perPixel);
    const bar = document.getElementById("scale");
    const [amount, unit] = length < 1000 ? [length, "m"] : [length / 1000, "km"];
    bar.textContent = amount.toLocaleString("en", { maximumSignificantDigits: 1 }) + " " + unit;
    bar.style.width = length / perPixel + "px";
    bar.hidden = false;
  }

  // The box around a cluster's sampled points, for a map that is no plot of two features.
  boxOfSample(cluster) {
    const box = [Infinity, Infinity, -Infinity, -Infinity];
    this.clusters.forEach((own, at) => {
      if (own !== cluster) return;
      [box[0], box[2]] = [Math.min(box[0], this.x[at]), Math.max(box[2], this.x[at])];
      [box[1], box[3]] = [Math.min(box[1], this.y[at]), Math.max(box[3], this.y[at])];
    });
    return box[0] <= box[2] ? box : null;
  }

  zoomTo(row, cluster, colour) {
    const box = this.data.boxes[row] || this.boxOfSample(cluster);
    if (!box) return;
    const [across, up] = [0, 1].map((axis) => {
      const margin = (box[axis + 2] - box[axis]) * 0.3 || this.data.scale[axis] / 2000;
      return [box[axis] - margin, box[axis + 2] + margin];
    });
    const [x0, y0, x1, y1] = box;
    const others = this.data.badges.filter((badge) => badge.text !== String(cluster));
    const label = { x: x1, y: y1, text: String(cluster), colour };
    Plotly.relayout(this.node, {
      "xaxis.range": across,
      "yaxis.range": up,
      "yaxis.scaleratio": 1 / this.narrowing(up),
      shapes: [{ type: "rect", x0, y0, x1, y1, line: { color: colour, dash: "dot", width: 1 } }],
      annotations: [...others, label].map((badge) => this.badge(badge)),
    });
    this.node.scrollIntoView({ block: "nearest" });
  }
}

class ClusterTable {
  constructor({ names, columns, colours }, onSelect) {
    Object.assign(this, { names, columns, colours, onSelect });
    this.frame = document.getElementById("rows");
    this.body = this.frame.querySelector("tbody");
    this.order = colours.map((_, row) => row);
    this.isText = columns.map((cells) => cells.some((cell) => typeof cell === "string"));
    this.formats = columns.map((cells, column) => this.numberFormat(cells, names[column]));

    const head = element(this.frame.querySelector("thead"), "tr");
    this.headings = names.map((name, column) => {
      const heading = element(head, "th");
      heading.classList.toggle("text", this.isText[column]);
      element(heading, "button", name).onclick = () => this.sortBy(column);
      return heading;
    });
    this.search = document.getElementById("search");
    this.search.oninput = () => this.fill();
    this.frame.onscroll = () => {
      if (this.frame.scrollTop + 2 * this.frame.clientHeight > this.frame.scrollHeight) this.addRows();
    };
    this.fill();
  }

  // A column has as many decimals as show four digits of its range, and a centre six.
  numberFormat(cells, name) {
    const numbers = cells.filter((cell) => typeof cell === "number");
    const range = Math.max(...numbers) - Math.min(...numbers) || Math.abs(numbers[0]) || 1;
    const digits = (name.startsWith("center_") ? 4 : 3) - Math.floor(Math.log10(range));
    const decimals = numbers.every(Number.isInteger) ? 0 : Math.min(Math.max(digits || 0, 0), 12);
    const options = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
    return new Intl.NumberFormat("en", { ...options, useGrouping: name !== "cluster" });
  }

  sortBy(column) {
    const sign = this.headings[column].ariaSort === "descending" ? 1 : -1;
    this.headings.forEach((heading) => (heading.ariaSort = null));
    this.headings[column].ariaSort = sign > 0 ? "ascending" : "descending";
    const cells = this.columns[column];
    const compare = this.isText[column] ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    this.order.sort((a, b) => (cells[a] === null) - (cells[b] === null) || sign * compare(cells[a], cells[b]));
    this.fill();
  }

  fill() {
    const wanted = this.search.value.trim().toLowerCase();
    const texts = this.columns.filter((_, column) => this.isText[column]);
    const matches = (row) =>
      String(this.columns[0][row]) === wanted || texts.some((cells) => cells[row]?.toLowerCase().includes(wanted));
    this.shown = wanted ? this.order.filter(matches) : this.order;
    this.body.replaceChildren();
    this.frame.scrollTop = 0;
    this.addRows();
  }

  addRows(count = ROWS_AT_ONCE) {
    const start = this.body.rows.length;
    for (const row of this.shown.slice(start, start + count)) {
      const line = element(this.body, "tr");
      this.columns.forEach((cells, column) => {
        const cell = cells[row] ?? "";
        const text = typeof cell === "number" ? this.formats[column].format(cell) : cell;
        element(line, "td", text).classList.toggle("text", this.isText[column]);
      });
      line.cells[0].prepend(document.createElement("i"));
      line.cells[0].firstChild.style.background = this.colours[row];
      line.tabIndex = 0;
      line.onclick = () => {
        this.mark(line);
        this.onSelect(row, this.columns[0][row], this.colours[row]);
      };
      line.onkeydown = (event) => event.key === "Enter" && line.click();
    }
  }

  mark(line) {
    this.body.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    line.ariaSelected = "true";
  }

  reveal(cluster) {
    const place = this.shown.indexOf(this.columns[0].indexOf(cluster));
    if (place < 0) return;
    this.addRows(Math.max(place + 1 - this.body.rows.length, 0));
    this.mark(this.body.rows[place]);
    this.frame.scrollTop = this.body.rows[place].offsetTop - this.frame.clientHeight / 2;
  }
}

async function drawAll() {
  const map = report.map && new ClusterMap(report.map);
  const table = report.table && new ClusterTable(report.table, (...picked) => map?.zoomTo(...picked));
  await map?.draw((cluster) => table?.reveal(cluster));
  for (const [at, node] of document.querySelectorAll(".chart").entries()) {
    const { data, layout } = report.charts[at];
    await Plotly.newPlot(node, data, { ...layout, template: THEME }, { responsive: true, displayModeBar: false });
  }
  document.body.dataset.ready = "";
}

drawAll();
