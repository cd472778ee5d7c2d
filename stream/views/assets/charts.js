// <drift-chart data-chart="..."> draws a Chart of charts.py with uPlot. One in a closed <details> waits.
// Charts over time zoom together with the others in their closest [data-zooms].

const dark = matchMedia("(prefers-color-scheme: dark)");
const FEWEST_STEPS = 6; // that a zoomed chart shows
const MOST_STEPS = 150; // or as many as it has unzoomed
const FONT = `11px ${getComputedStyle(document.body).fontFamily}`;
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const digits = (options) => new Intl.NumberFormat("en", options).format;

const EXACT = {
  time: (ms) => new Date(ms).toISOString().slice(0, 19).replace("T", " "),
  number: digits({ maximumSignificantDigits: 4 }),
  count: (value) => (value < 100 ? EXACT.number(value) : Math.round(value).toLocaleString("en")),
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

function yRange({ y_unit: unit, ceiling, from_zero: fromZero }, low, high) {
  if (high === null) return [0, 1];
  if (unit === "number") return uPlot.rangeNum(low, high, 0.1, true);
  if (!fromZero) return [Math.max(low - 0.03, 0), Math.min(high + 0.03, 1.002)];
  const top = 1.1 * Math.min(high || 1, ceiling ?? Infinity);
  return [0, unit === "percent" ? Math.min(top, 1.02) : top];
}

// uPlot's series, columns and bands. A band takes two series, with no stroke of their own.
function layers(chart) {
  const [series, data, bands] = [[{}], [chart.x], []];
  const shape = chart.stepped ? { paths: uPlot.paths.stepped({ align: 1 }) } : { spanGaps: true, pxAlign: 0 };
  for (const { look, colour: name, values, second } of chart.series) {
    const stroke = colour(name);
    const line = { width: 1.5 };
    const dashed = { width: 1.25, dash: [4 * devicePixelRatio, 3 * devicePixelRatio] };
    const styles = {
      line: [line],
      dashed: [dashed],
      paired: [line, dashed],
      area: [{ width: 1.25, fill: `${stroke}38` }],
      band: [{ stroke: "transparent" }, { stroke: "transparent" }],
      dot: [{ points: { show: true, size: 10, fill: stroke } }],
    }[look];
    series.push(...styles.map((style) => ({ stroke, points: { show: false }, ...shape, ...style })));
    data.push(...[values, second].slice(0, styles.length));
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
  if (chart.marker && min <= chart.marker[0] && chart.marker[0] <= max) {
    ctx.strokeStyle = colour("ink");
    ctx.lineWidth = 1.25 * devicePixelRatio;
    ctx.setLineDash([4 * devicePixelRatio, 3 * devicePixelRatio]);
    ctx.stroke(new Path2D(`M${at(chart.marker[0])} ${bbox.top}v${bbox.height}`));
  }
  ctx.restore();
}

function showTip(plot, chart, tip) {
  const { idx: nearest, left } = plot.cursor;
  tip.hidden = nearest == null;
  if (tip.hidden) return;
  // A step's value holds until the next x, however near that is.
  const at = chart.stepped ? Math.max(chart.x.findLastIndex((x) => x <= plot.posToVal(left, "x")), 0) : nearest;
  const exact = EXACT[chart.y_unit];
  const lines = chart.series
    .filter(({ values }) => values[at] !== null)
    .map(({ label, look, values, second }) => {
      const other = second[at] == null ? "" : `${look === "band" ? " to" : ", usually"} ${exact(second[at])}`;
      return `${label}: ${exact(values[at])}${other}`;
    });
  tip.textContent = [`${chart.x_label} ${EXACT[chart.x_unit](chart.x[at])}`.trim(), ...lines].join("\n");
  tip.className = left > plot.over.clientWidth / 2 ? "tip left" : "tip right";
}

async function inflated(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

const stepsIn = (chart, { min, max }) => chart.x.filter((x) => min <= x && x <= max).length;

// The range, widened if need be, so that it never lies inside one step.
function holdingSteps({ x }, { min, max }) {
  const first = Math.max(x.findLastIndex((each) => each <= min), 0);
  const short = Math.ceil((FEWEST_STEPS - stepsIn({ x }, { min, max })) / 2);
  if (short <= 0) return { min, max };
  return { min: x[Math.max(first - short, 0)], max: Math.max(max, x[Math.min(first + short + 1, x.length - 1)]) };
}

const zooms = new WeakMap(); // the range that is shown, by the element whose charts share it

class DriftChart extends HTMLElement {
  static observedAttributes = ["data-chart"];
  #plot;
  #levels; // the chart, and once it has been zoomed its finer ones
  #shown;
  #resizes = new ResizeObserver(() => this.clientWidth !== this.#plot?.width && this.draw());

  connectedCallback() {
    this.#resizes.observe(this);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    this.#plot?.destroy();
    this.#plot = null;
  }

  attributeChangedCallback() {
    this.#levels = null;
    if (this.#plot) this.draw();
  }

  get #whole() {
    return (this.#levels ??= [JSON.parse(this.dataset.chart)])[0];
  }

  get #group() {
    return (this.#whole.step && this.closest("[data-zooms]")) || this;
  }

  async #allLevels() {
    const [whole, levels] = [this.#whole, this.#levels];
    if (whole.finer && levels.length === 1) levels.splice(1, Infinity, ...(await inflated(whole.finer)));
    return levels;
  }

  async #zoomTo(range) {
    const group = this.#group;
    zooms.set(group, range && holdingSteps((await this.#allLevels()).at(-1), range));
    for (const chart of [this, ...group.querySelectorAll("drift-chart")]) {
      if (chart.#group === group) chart.draw();
    }
  }

  sayStep() {
    const step = this.closest("figure").querySelector(".step");
    if (step && this.#shown) step.textContent = `in steps of ${this.#shown.step}`;
  }

  async draw() {
    const zoom = this.clientWidth && zooms.get(this.#group);
    const levels = zoom ? await this.#allLevels() : [];
    const most = zoom && Math.max(levels[0].x.length, MOST_STEPS);
    const cursor = this.#plot?.cursor;
    this.#plot?.destroy();
    this.#plot = null;
    if (!this.clientWidth) return;
    this.#shown = levels.findLast((level) => stepsIn(level, zoom) <= most) ?? this.#whole;
    this.#plot = this.#plotOf(this.#shown, zooms.get(this.#group), cursor);
    this.sayStep();
  }

  #plotOf(chart, zoom, cursor) {
    const { data, ...layout } = layers(chart);
    const tip = Object.assign(document.createElement("div"), { hidden: true });
    const below = chart.x_label ? { size: 24, labelSize: 16, label: chart.x_label } : { size: 40 };
    const dragged = (plot) => {
      const { left, width } = plot.select;
      if (width > 2) this.#zoomTo({ min: plot.posToVal(left, "x"), max: plot.posToVal(left + width, "x") });
    };
    const options = {
      ...layout,
      width: this.clientWidth,
      height: this.clientHeight,
      padding: [8, 24, 0, 0],
      ms: 1,
      tzDate: (ms) => uPlot.tzDate(new Date(ms), "Etc/UTC"),
      legend: { show: false },
      cursor: {
        y: false,
        points: { show: false },
        drag: { setScale: false },
        bind: { dblclick: () => () => this.#zoomTo(null) },
      },
      scales: {
        x: { time: chart.x_unit === "time", ...zoom },
        y: { range: (_, low, high) => yRange(chart, low, high) },
      },
      axes: [
        axis(chart.x_unit, { space: 70, gap: 8, grid: { show: false }, ...below }),
        axis(chart.y_unit, { space: 32, size: 52 }),
      ],
      hooks: {
        drawAxes: [(plot) => drawMarks(plot, chart)],
        setCursor: [(plot) => showTip(plot, chart, tip)],
        setSelect: [dragged],
        ready: [(plot) => cursor?.left >= 0 && plot.setCursor(cursor)],
      },
    };
    const plot = new uPlot(options, data, this);
    plot.over.append(tip);
    return plot;
  }
}

const drawAll = () => document.querySelectorAll("drift-chart").forEach((chart) => chart.draw());

// A canvas does not follow the paper's layout, so the page takes that layout first, with its incidents open.
function layOutForPaper() {
  const closed = [...document.querySelectorAll("details.incident:not([open])")];
  const set = (printing) => {
    document.documentElement.classList.toggle("printing", printing);
    for (const details of closed) details.open = printing;
    drawAll();
  };
  set(true);
  addEventListener("afterprint", () => set(false), { once: true });
}

dark.addEventListener("change", drawAll);
addEventListener("beforeprint", layOutForPaper);
customElements.define("drift-chart", DriftChart);
