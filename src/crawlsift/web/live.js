// Back must not show a page again without asking the server, since the login may have ended.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// The keys of the review page.
addEventListener("keydown", (event) => {
  const pairs = [...document.querySelectorAll(".pair")];
  const isTyping = event.target.matches("input, select, textarea");
  if (!pairs.length || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const turn = (to) => document.querySelector(`a[rel=${to}]`)?.click();
  const at = pairs.findIndex((pair) => pair.contains(document.activeElement));
  const move = (to, otherwise) => {
    if (!pairs[to]) return turn(otherwise);
    pairs[to].focus({ preventScroll: true });
    pairs[to].scrollIntoView();
  };
  if (event.key === "j") move(at + 1, "next");
  if (event.key === "k") move(at - 1, "prev");
  if (event.key === "n") turn("next");
  if (event.key === "p") turn("prev");
});

// In Airflow's frame, keys would otherwise go to the page around it.
if (location.pathname.endsWith("/review")) window.focus();
