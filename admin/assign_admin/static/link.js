// Sends a one-time link's code in a form's body, which proxies do not log.

function open() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (!code) return;
  history.replaceState(null, "", location.pathname);
  const form = document.getElementById("link");
  form.elements.code.value = code;
  form.submit();
}

open();
addEventListener("hashchange", open);
