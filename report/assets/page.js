// The theme, and the links within the page.

document.documentElement.classList.add("has-script");

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** In a notebook's sandboxed frame, any use of storage or history throws. */
function unlessSandboxed(work) {
  try {
    return work();
  } catch {
    return null;
  }
}

const THEME_KEY = "syclscope-theme";

function setTheme(isDark) {
  document.documentElement.style.colorScheme = isDark ? "dark" : "light";
  const onclick = () => {
    unlessSandboxed(() => localStorage.setItem(THEME_KEY, isDark ? "light" : "dark"));
    setTheme(!isDark);
  };
  Object.assign(byId("theme"), { textContent: isDark ? "Light" : "Dark", onclick });
  document.dispatchEvent(new Event("theme"));
}

prefersDark.onchange = () => {
  const kept = unlessSandboxed(() => localStorage.getItem(THEME_KEY));
  setTheme(kept ? kept === "dark" : prefersDark.matches);
};
prefersDark.onchange();

// Links are followed by script, since in a notebook's frame a link to `#id` would load the notebook's own address.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  event.preventDefault();
  const section = Object.assign(byId(link.getAttribute("href").slice(1)), { tabIndex: -1 });
  section.focus({ preventScroll: true });
  section.scrollIntoView();
});

