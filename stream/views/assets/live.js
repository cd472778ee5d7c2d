// Keeps the live page up to date.

const REFRESH_MS = 1000;
const SLOWEST_MS = 5000;
const HIDDEN_MS = 20_000; // a hidden tab needs only its title
const PATIENCE_MS = 5000;
const main = document.querySelector("main");
const offline = document.getElementById("offline");
let [timer, latest, pressed] = [0, 0, false];

// What the reader has opened or typed stays as it is, and a chart redraws itself.
const callbacks = {
  beforeAttributeUpdated: (name) => name !== "open",
  beforeNodeMorphed(old, fresh) {
    if (old.localName === "drift-chart" && old.dataset.chart !== fresh.dataset.chart) {
      old.dataset.chart = fresh.dataset.chart;
    }
    return !old.matches?.("drift-chart, form");
  },
};

// Null if no worker answers. A monitor or incident that is not found has a page that says so.
async function fetched() {
  try {
    const response = await fetch(`monitors${location.search}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const text = await response.text();
    return text.includes('id="title"') ? text : null;
  } catch {
    return null;
  }
}

async function refresh() {
  clearTimeout(timer);
  const [turn, began] = [++latest, performance.now()];
  const html = await fetched();
  if (turn !== latest) return;
  offline.hidden = html !== null;
  // Nothing moves in the middle of a drag or a click.
  if (html !== null && !pressed) {
    Idiomorph.morph(main, html, { morphStyle: "innerHTML", callbacks });
    for (const chart of main.querySelectorAll("drift-chart")) chart.sayStep();
  }
  document.title = html === null ? "Not answering · Driftwire" : document.getElementById("title").textContent;
  // A page that is slow to make is asked for less often, since its worker has events to judge.
  const wait = Math.min(REFRESH_MS + 10 * (performance.now() - began), SLOWEST_MS);
  timer = setTimeout(refresh, document.hidden ? HIDDEN_MS : wait);
}

function showInPlace(query) {
  history.replaceState(null, "", `${location.pathname}?${new URLSearchParams(query)}`);
  refresh();
}

main.addEventListener("input", ({ target }) => showInPlace(new FormData(target.form)));
main.addEventListener("submit", (event) => event.preventDefault());
main.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  showInPlace(link.search);
});
for (const name of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) {
  addEventListener(name, ({ buttons }) => (pressed = buttons === 1), true);
}
document.addEventListener("visibilitychange", () => document.hidden || refresh());
timer = setTimeout(refresh, REFRESH_MS);
