// Keeps the live page up to date. A hidden tab asks for nothing, so that its worker can stop reading.

const REFRESH_MS = 1000;
const SLOWEST_MS = 10_000;
const main = document.querySelector("main");

// What the reader has opened or typed stays as it is, and a chart redraws itself.
const callbacks = {
  beforeAttributeUpdated: (name) => name !== "open",
  beforeNodeMorphed(old, fresh) {
    if (old.localName === "drift-chart" && old.dataset.chart !== fresh.dataset.chart) {
      old.dataset.chart = fresh.dataset.chart;
    }
    return old.localName !== "drift-chart" && old.localName !== "form";
  },
};

async function refresh() {
  const response = await fetch(`monitors${location.search}`, { signal: AbortSignal.timeout(10_000) });
  if (!response.ok) throw new Error(response.statusText);
  Idiomorph.morph(main, await response.text(), { morphStyle: "innerHTML", callbacks });
}

async function keepFresh() {
  const began = performance.now();
  if (!document.hidden) {
    const offline = document.getElementById("offline");
    offline.hidden = await refresh().then(() => true, () => false);
  }
  // A page that is slow to make is asked for less often, since its worker has events to judge.
  setTimeout(keepFresh, Math.min(REFRESH_MS + 10 * (performance.now() - began), SLOWEST_MS));
}

setTimeout(keepFresh, REFRESH_MS);
