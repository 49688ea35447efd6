// While newer figures are on their way, fetches the page again and puts them in.

const FIRST_PAUSE_MS = 1500;
const LONGEST_PAUSE_MS = 30_000;

function isInUse(figures) {
  return figures.querySelector(":focus-visible, details[open]") || !getSelection().isCollapsed;
}

async function update() {
  const response = await fetch(location.href);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const [shown, fresh] = [document, page].map((each) => each.getElementById("figures"));
  if (!fresh || isInUse(shown)) return;
  if (fresh.dataset.asOf !== shown.dataset.asOf || !("awaited" in fresh.dataset)) shown.replaceWith(fresh);
}

let pause = FIRST_PAUSE_MS;
while (document.querySelector("#figures[data-awaited]")) {
  await new Promise((resolve) => setTimeout(resolve, pause));
  pause = Math.min(1.3 * pause, LONGEST_PAUSE_MS);
  // If it fails, the page keeps its figures and their age.
  if (!document.hidden) await update().catch(() => {});
}
