// The validator page. Whatever comes from a card enters the document as a text node, never as markup.

const LEVELS = {
  error: ["Errors", "Calls will fail"],
  warning: ["Warnings", "Harder to find or call"],
  tip: ["Tips", "Nice to have"],
};
const TONES = { A: "good", B: "good", C: "warning", D: "error", F: "error" };
const PROBES = {
  a2a: "It answers as an A2A server.",
  needs_credentials: "It asks for credentials, so the probe could not confirm it.",
};
const EXAMPLE = { name: "My Agent", version: "1.0.0", url: "https://example.com/a2a", skills: [] };

const byId = (id) => document.getElementById(id);
const input = byId("input");
let running;

function element(tagAndClasses, ...children) {
  const [tag, ...classes] = tagAndClasses.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.filter(Boolean));
  return node;
}

// An address holds no space, brace or quote, and starts with a bracket only if it is IPv6. Nor is it a JSON literal.
function isCard(text) {
  return /[\s{}"<]|^(null|true|false|-?\d+(\.\d+)?)$|^\[(?![\da-f.]*:[\da-f:.]*\])/i.test(text.trim());
}

function showMode() {
  const card = isCard(input.value);
  input.rows = card ? Math.min(12, Math.max(3, input.value.split("\n", 12).length)) : 1;
  byId("probe-option").hidden = card;
  byId("mode").textContent = card
    ? "Graded as it is; no URL in it is contacted. Ctrl+Enter validates."
    : "The card is fetched afresh. No message is sent to the agent.";
}

function clear() {
  running?.abort();
  byId("result").hidden = byId("failure").hidden = true;
  byId("status").textContent = "";
}

async function validate({ remember }) {
  clear();
  const { signal } = (running = new AbortController());
  const text = input.value;
  const card = isCard(text);
  const query = new URLSearchParams(card ? {} : { url: text.trim() });
  if (!card && !byId("probe").checked) query.set("endpoint", "0");
  // A URL with a password is kept out of the history and of shared links.
  const shared = card || text.includes("@") ? "" : `?${query}`;
  if (remember && shared !== location.search) history.pushState(null, "", `validate${shared}`);
  byId("status").textContent = card ? "Grading…" : "Fetching the card…";
  try {
    const response = await fetch(`api/validate${!card && query.has("endpoint") ? "?endpoint=0" : ""}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(card ? { card: text } : { url: text.trim() }),
      signal,
    });
    const answer = await response.json();
    if (response.ok) showReport(answer, text, Boolean(shared));
    else showFailure(answer.error.message);
  } catch {
    if (signal.aborted) return;
    showFailure("The gateway gave no answer that this page can read. Check that it is running, and try again.");
  }
  byId("status").textContent = "";
}

function showFailure(message) {
  byId("failure").textContent = message;
  byId("failure").hidden = false;
}

function showReport(report, text, canShare) {
  const { grade, score, counts } = report;
  byId("summary").dataset.tone = TONES[grade];
  byId("grade").textContent = grade;
  byId("score").textContent = score;
  byId("grade-label").ariaLabel = `Grade ${grade}, ${score} of 100`;
  byId("arc").setAttribute("stroke-dasharray", `${score} 100`);
  byId("name").textContent = report.name ?? (report.clients ? "A card with no name" : "No card to grade");
  byId("verdict").textContent = verdict(report);
  byId("counts").replaceChildren(
    ...Object.entries(counts).map(([level, count]) =>
      element(`span.badge.${count ? level : "idle"}`, `${count} ${level}${count === 1 ? "" : "s"}`),
    ),
  );
  byId("share").hidden = !canShare;
  byId("share").textContent = "Copy link";
  const groups = Object.keys(LEVELS).filter((level) => counts[level]);
  byId("issues").replaceChildren(...groups.map((level) => issueGroup(level, report.issues, text)));
  byId("facts").replaceChildren(...facts(report));
  byId("result").hidden = false;
  byId("summary").focus();
}

function verdict({ ok, clients, issues, fetched }) {
  if (!clients) return "Fix the error below, and validate again.";
  const found = fetched ? ` Found at ${fetched.url}` : "";
  if (!ok) return `Calls will fail until the errors are fixed.${found}`;
  return `${issues.length ? "No errors." : "Nothing to fix."}${found}`;
}

function issueGroup(level, issues, text) {
  const [title, meaning] = LEVELS[level];
  const items = issues.filter((issue) => issue.level === level).map((issue) => issueItem(issue, text));
  return element(`section.panel.group.${level}`, element("h3", title, element("small", meaning)), element("ul", ...items));
}

function issueItem({ code, path, line, column, problem, remedy }, text) {
  let jump;
  if (line) {
    jump = element("button.link", column ? `line ${line}, column ${column}` : `line ${line}`);
    jump.addEventListener("click", () => showInInput(text, line, column));
  }
  return element(
    "li",
    element("p.place", element("code.code", code), path !== "$" && element("code.path", path), jump),
    element("p", problem),
    element("p.remedy", remedy),
  );
}

function showInInput(text, line, column) {
  const lines = text.split("\n");
  const lineStart = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
  // Columns count characters, and a selection counts UTF-16 units.
  const skipped = [...lines[line - 1]].slice(0, (column ?? 1) - 1).join("").length;
  input.focus();
  input.setSelectionRange(lineStart + skipped, lineStart + lines[line - 1].length);
  input.scrollTop = (input.scrollHeight * (line - 3)) / lines.length;
}

function facts({ route, clients, probe, steps }) {
  const panel = (title, ...children) => element("section.panel.group", element("h3", title), element("ul", ...children));
  return [
    clients && panel("Through the gateway", routeItem(route, probe)),
    clients && panel("Without a gateway", ...Object.entries(clients).map(clientItem)),
    steps?.length && panel("Live check", ...steps.map(stepItem)),
  ].filter(Boolean);
}

function routeItem(route, probe) {
  if (route.reason) {
    return element("li", element("p.place", element("span.badge.error", route.reason)), element("p.muted", route.message));
  }
  const probed = PROBES[probe?.find(({ endpoint }) => endpoint === route.endpoint)?.outcome];
  const note = [!route.certain && "The version is a guess: the card leaves it uncertain.", probed].filter(Boolean);
  return element(
    "li",
    element("p.place", element("code", route.endpoint), element("span.badge.tip", route.dialect)),
    note.length && element("p.muted", note.join(" ")),
  );
}

function clientItem([version, { usable, message }]) {
  const badge = element(`span.badge.${usable ? "good" : "idle"}`, usable ? "Can use it" : "Cannot use it");
  return element("li", element("p.spread", element("strong", `A2A ${version} clients`), badge), !usable && element("p.muted", message));
}

function stepItem({ step, url, result, ms }) {
  return element(
    "li",
    element("p.spread", element("strong.step", step), ms !== undefined && element("span.muted.whole", `${ms} ms`)),
    element("p", element("code", url)),
    element("p.muted", result),
  );
}

function followLocation() {
  const query = new URLSearchParams(location.search);
  if (query.get("url")) {
    input.value = query.get("url");
    byId("probe").checked = query.get("endpoint") !== "0";
    validate({ remember: false });
  } else {
    clear();
  }
  showMode();
}

input.addEventListener("input", showMode);
input.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.isComposing && (event.ctrlKey || event.metaKey || !isCard(input.value))) {
    event.preventDefault();
    byId("form").requestSubmit();
  }
});
byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  validate({ remember: true });
});
byId("example").addEventListener("click", () => {
  input.value = JSON.stringify(EXAMPLE, null, 2);
  showMode();
  byId("form").requestSubmit();
});
byId("share").addEventListener("click", async ({ target }) => {
  try {
    await navigator.clipboard.writeText(location.href);
    target.textContent = "Copied";
  } catch {
    target.textContent = "Copy it from the address bar"; // over plain http, browsers have no clipboard
  }
});
addEventListener("popstate", followLocation);
followLocation();
