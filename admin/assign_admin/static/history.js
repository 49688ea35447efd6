// Back and Forward return to a <form data-kept> as it was left, along with the revision that it was
// opened on. A browser would pour the old text into a new page, under the newest revision, so these
// forms turn that off. Without this file they come back as they are now saved.

const KEPT = "form[data-kept]";

function keep({ target }) {
  const form = target.closest(KEPT);
  if (!form) return;
  const main = document.querySelector("main");
  const values = [...main.querySelectorAll("input, textarea, select")].map(({ value, checked }) => [value, checked]);
  history.replaceState({ session: form.elements.csrf.value, title: document.title, html: main.innerHTML, values }, "");
}

function restore({ title, html, values }) {
  const main = document.querySelector("main");
  document.title = title;
  main.innerHTML = html;
  main.querySelectorAll("input, textarea, select").forEach((field, index) => {
    [field.value, field.checked] = values[index];
  });
  for (const part of main.querySelectorAll("[inert]")) part.inert = false;
}

for (const name of ["change", "submit", "redrawn"]) document.addEventListener(name, keep, true);

const isReturn = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
// Whoever signs in next on this tab must not get what was typed.
const session = document.querySelector(KEPT)?.elements.csrf.value;
if (isReturn && session && history.state?.session === session) restore(history.state);
else if (history.state) history.replaceState(null, "");

// A form with no revision that one comes back to, and sends, is meant again.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  for (const once of document.querySelectorAll("form:not([data-kept]) [name=once]")) once.value += "+";
});
