"use strict";
const byId = (id) => document.getElementById(id);
const stops = JSON.parse(byId("stops").textContent);
const slider = byId("slider"), cheapest = byId("cheapest");
const prices = [byId("cost-fp"), byId("cost-fn")];
const threeDigits = new Intl.NumberFormat("en", {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});

function cost({ counts: [tn, fp, fn, tp] }) {
  return (fp * prices[0].valueAsNumber + fn * prices[1].valueAsNumber) / (tn + fp + fn + tp);
}

function moveRings({ threshold, counts: [tn, fp, fn, tp] }) {
  const points = {
    roc: [fp / (fp + tn), tp / (tp + fn)],
    precision: [tp / (tp + fn), tp / (tp + fp)],
    benefit: [threshold, (tp - (fp * threshold) / (1 - threshold)) / (tn + fp + fn + tp)],
  };
  for (const ring of document.querySelectorAll("[data-cursor]")) {
    const [left, right, bottom, top] = JSON.parse(ring.dataset.ranges);
    const [x, y] = points[ring.dataset.cursor];
    const place = [(x - left) / (right - left), (top - y) / (top - bottom)];
    const inside = place.every((share) => share >= 0 && share <= 1);
    ring.setAttribute("visibility", inside ? "visible" : "hidden");
    if (inside) {
      ring.setAttribute("cx", `${100 * place[0]}%`);
      ring.setAttribute("cy", `${100 * place[1]}%`);
    }
  }
}

function advice(arePriced) {
  if (!arePriced) return "Each cost must be a number, zero or more.";
  const [alarm, miss] = prices.map((price) => price.valueAsNumber);
  if (alarm + miss === 0) return "With no costs, every threshold is as good as another.";
  const best = Number((alarm / (alarm + miss)).toPrecision(3));
  return `If the probabilities are calibrated, these costs call for a threshold of ${best}. ` +
    "The lowest cost on these rows is partly luck.";
}

function update() {
  const stop = stops[slider.valueAsNumber];
  const arePriced = prices.every((price) => price.validity.valid);
  const shown = { ...stop.shown, cost: arePriced ? threeDigits.format(cost(stop)) : "undefined" };
  for (const cell of document.querySelectorAll("[data-shows]")) {
    cell.textContent = shown[cell.dataset.shows];
  }
  slider.setAttribute("aria-valuetext", shown.threshold);
  byId("advice").textContent = advice(arePriced);
  cheapest.disabled = !arePriced;
  moveRings(stop);
}

cheapest.addEventListener("click", () => {
  const costs = stops.map(cost);
  slider.value = costs.indexOf(Math.min(...costs));
  update();
});
// The controls come disabled, for readers whose viewer runs no scripts.
for (const control of [slider, ...prices]) {
  control.disabled = false;
  control.addEventListener("input", update);
}
update();
