// <drift-chart data-chart="..."> draws a Chart of charts.py with uPlot. One in a closed <details> waits.

const dark = matchMedia("(prefers-color-scheme: dark)");
const FONT = `11px ${getComputedStyle(document.body).fontFamily}`;
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const digits = (options) => new Intl.NumberFormat("en", options).format;

const EXACT = {
  time: (ms) => new Date(ms).toISOString().slice(0, 19).replace("T", " "),
  number: digits({ maximumSignificantDigits: 4 }),
  count: digits({ maximumFractionDigits: 0 }),
  percent: digits({ style: "percent", maximumSignificantDigits: 3 }),
};
const SHORT = { ...EXACT, count: digits({ notation: "compact", maximumSignificantDigits: 4 }) };

// For each spacing of ticks in ms: the label, then what a new year, month, day, hour... adds to it.
const DAY = "\n{MMM} {D}";
const TIME_TICKS = [
  [864e5, "{MMM} {D}", "\n{YYYY}", null, null, null, null, null, 1],
  [6e4, "{HH}:{mm}", DAY, null, DAY, null, null, null, 1],
  [1e3, "{HH}:{mm}:{ss}", DAY, null, DAY, null, null, null, 1],
  [1, ":{ss}.{fff}", DAY, null, DAY, null, null, null, 1],
];

function axis(unit, options) {
  return {
    font: FONT,
    labelFont: FONT,
    stroke: colour("muted"),
    ticks: { show: false },
    grid: { stroke: colour("grid"), width: 1 },
    values: unit === "time" ? TIME_TICKS : (_, ticks) => ticks.map(SHORT[unit]),
    ...options,
  };
}

function yRange({ y_unit: unit, ceiling }, low, high) {
  if (high === null) return [0, 1];
  if (unit === "number") return uPlot.rangeNum(low, high, 0.1, true);
  const top = 1.1 * Math.min(high || 1, ceiling ?? Infinity);
  return [0, unit === "percent" ? Math.min(top, 1.02) : top];
}

// uPlot's series, columns and bands. A band takes two series, with no stroke of their own.
function layers(chart) {
  const [series, data, bands] = [[{}], [chart.x], []];
  const shape = chart.stepped ? { paths: uPlot.paths.stepped({ align: 1 }) } : { spanGaps: true, pxAlign: 0 };
  for (const { look, colour: name, values, upper } of chart.series) {
    const stroke = colour(name);
    const style = {
      line: { width: 1.5 },
      dashed: { width: 1.25, dash: [4 * devicePixelRatio, 3 * devicePixelRatio] },
      area: { width: 1.25, fill: `${stroke}38` },
      band: { stroke: "transparent" },
      dot: { points: { show: true, size: 10, fill: stroke } },
    }[look];
    for (const column of look === "band" ? [values, upper] : [values]) {
      series.push({ stroke, points: { show: false }, ...shape, ...style });
      data.push(column);
    }
    if (look === "band") bands.push({ series: [data.length - 1, data.length - 2], fill: `${stroke}38` });
  }
  return { series, data, bands };
}

function drawMarks(plot, chart) {
  const { ctx, bbox } = plot;
  const { min, max } = plot.scales.x;
  const at = (x) => plot.valToPos(Math.min(Math.max(x, min), max), "x", true);
  ctx.save();
  for (const severity of ["warning", "critical"]) {
    // One path for all, so that incidents that overlap do not darken each other.
    const shade = new Path2D();
    for (const [from, to] of chart.shades.filter((s) => s[2] === severity && s[0] <= max && s[1] >= min)) {
      shade.rect(at(from), bbox.top, Math.max(at(to) - at(from), 2 * devicePixelRatio), bbox.height);
    }
    ctx.fillStyle = `${colour(severity)}20`;
    ctx.fill(shade);
  }
  if (chart.threshold !== null && min <= chart.threshold && chart.threshold <= max) {
    ctx.strokeStyle = colour("ink");
    ctx.lineWidth = 1.25 * devicePixelRatio;
    ctx.setLineDash([4 * devicePixelRatio, 3 * devicePixelRatio]);
    ctx.stroke(new Path2D(`M${at(chart.threshold)} ${bbox.top}v${bbox.height}`));
  }
  ctx.restore();
}

function showTip(plot, chart, tip) {
  const { idx, left } = plot.cursor;
  tip.hidden = idx == null;
  if (tip.hidden) return;
  const lines = chart.series
    .filter(({ values }) => values[idx] !== null)
    .map(({ label, values, upper }) => {
      const figures = [values[idx], upper[idx]].filter((value) => value != null);
      return `${label}: ${figures.map(EXACT[chart.y_unit]).join(" to ")}`;
    });
  tip.textContent = [`${chart.x_label} ${EXACT[chart.x_unit](chart.x[idx])}`.trim(), ...lines].join("\n");
  tip.className = left > plot.over.clientWidth / 2 ? "tip left" : "tip right";
}

class DriftChart extends HTMLElement {
  static observedAttributes = ["data-chart"];
  #plot;
  #zoom;
  #redraw = () => this.#draw();
  #resizes = new ResizeObserver(this.#redraw);

  connectedCallback() {
    this.#resizes.observe(this);
    dark.addEventListener("change", this.#redraw);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    dark.removeEventListener("change", this.#redraw);
    this.#plot?.destroy();
    this.#plot = null;
  }

  attributeChangedCallback() {
    if (this.#plot) this.#draw();
  }

  #draw() {
    const cursor = this.#plot?.cursor;
    this.#plot?.destroy();
    this.#plot = null;
    if (!this.clientWidth) return;
    const chart = JSON.parse(this.dataset.chart);
    const { data, ...layout } = layers(chart);
    const tip = Object.assign(document.createElement("div"), { hidden: true });
    const remember = ({ scales: { x } }) => {
      this.#zoom = x.min > chart.x[0] || x.max < chart.x.at(-1) ? { min: x.min, max: x.max } : null;
    };
    const below = chart.x_label ? { size: 24, labelSize: 16, label: chart.x_label } : { size: 40 };
    const options = {
      ...layout,
      width: this.clientWidth,
      height: this.clientHeight,
      padding: [8, 24, 0, 0],
      ms: 1,
      tzDate: (ms) => uPlot.tzDate(new Date(ms), "Etc/UTC"),
      legend: { show: false },
      cursor: { y: false, points: { show: false } },
      scales: {
        x: { time: chart.x_unit === "time", ...this.#zoom },
        y: { range: (_, low, high) => yRange(chart, low, high) },
      },
      axes: [
        axis(chart.x_unit, { space: 70, gap: 8, grid: { show: false }, ...below }),
        axis(chart.y_unit, { space: 32, size: 46 }),
      ],
      hooks: {
        drawAxes: [(plot) => drawMarks(plot, chart)],
        setCursor: [(plot) => showTip(plot, chart, tip)],
        setScale: [remember],
        ready: [(plot) => cursor?.left >= 0 && plot.setCursor(cursor)],
      },
    };
    this.#plot = new uPlot(options, data, this);
    this.#plot.over.append(tip);
  }
}

customElements.define("drift-chart", DriftChart);
