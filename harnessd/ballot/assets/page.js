// A ballot's text reaches the page only as text nodes.
const $ = (selector) => document.querySelector(selector);
const IMPACT = { high: "High impact", med: "Medium impact", low: "Low impact" };
const STATES = { chosen: "Your choice", preselected: "Preselected", unanswered: "Unanswered" };
const CLOSED = "This ballot has closed. What you typed is kept: ask your agent to open the same ballot again.";

const ballot = await (await fetch("ballot.json")).json();
const draftKey = `ballot ${ballot.digest}`;
const recommended = (question) => question.options.filter((option) => option.recommended).map((option) => option.id);
const draft = withStorage((storage) => JSON.parse(storage.getItem(draftKey))) ?? {
  questions: ballot.questions.map((question) => ({ choices: recommended(question), touched: false, note: "" })),
  defaults: ballot.defaults.map(() => ({ flipped: false, note: "" })),
  open: ballot.open.map(() => ({ note: "" })),
};
const decisions = ballot.order.map((id) => {
  const index = ballot.questions.findIndex((question) => question.id === id);
  return { question: ballot.questions[index], pick: draft.questions[index], badge: createElement("span") };
});
let lastActivity = 0;

// A browser may deny storage; the page then works without a draft.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function createText(className, text, tag = "span") {
  return createElement(tag, { className, dir: "auto" }, text);
}

function createFrame(path, title) {
  const element = createElement("iframe", { title, tabIndex: ballot.board ? 0 : -1 });
  element.setAttribute("sandbox", "allow-same-origin");
  const resizeFrame = () => {
    const content = element.contentDocument?.documentElement;
    if (content) element.style.height = `${content.offsetHeight + 2}px`;
  };
  element.addEventListener("load", resizeFrame);
  window.addEventListener("resize", resizeFrame);
  element.src = path;
  return element;
}

function createNoteField(item, placeholder, about) {
  const field = createElement("textarea", { value: item.note, placeholder, rows: 1, dir: "auto", maxLength: 20000 });
  field.setAttribute("aria-label", `${placeholder}: ${about}`);
  field.addEventListener("input", () => (item.note = field.value));
  return field;
}

function createQuestionCard({ question, pick, badge }, position) {
  const type = question.multi ? "checkbox" : "radio";
  const inputs = question.options.map(({ id }) =>
    createElement("input", { type, name: `q${position}`, checked: pick.choices.includes(id) }),
  );
  const selectOption = () => {
    pick.choices = question.options.filter((_, index) => inputs[index].checked).map((option) => option.id);
    pick.touched = true;
    handleInput();
  };
  const options = question.options.map((option, index) => {
    // Confirming what is preselected fires no `change`, and from the keyboard no `click` either.
    inputs[index].addEventListener("click", selectOption);
    inputs[index].addEventListener("keyup", (event) => event.key === " " && !question.multi && selectOption());
    const name = createElement("span", { className: "name" }, createText("label", option.label));
    if (option.recommended) name.append(" ", createText("tag recommended", "Recommended"));
    const row = createElement("label", {}, inputs[index], name, createText("tradeoff", option.tradeoff));
    return createElement("div", { className: "option" }, row, option.preview && createFrame(option.preview, `Preview: ${option.label}`));
  });
  const clear = createElement("button", { type: "button", className: "clear" }, "None of these");
  clear.addEventListener("click", () => {
    for (const input of inputs) input.checked = false;
    selectOption();
  });
  const kind = question.class + (question.multi ? " · choose any" : "");
  const tags = [createText(`tag ${question.blast_radius}`, IMPACT[question.blast_radius]), createText("kind", kind), badge];
  return createElement(
    "fieldset",
    { className: "card" },
    createText("", question.question, "legend"),
    createElement("p", { className: "tags" }, ...tags),
    ...options,
    createElement("div", { className: "more" }, question.allow_note && createNoteField(pick, "Add a note", question.question), clear),
  );
}

function createDefaultCard(item, index) {
  const state = draft.defaults[index];
  const toggle = createElement("input", { type: "checkbox", checked: state.flipped });
  toggle.setAttribute("role", "switch");
  toggle.addEventListener("input", () => (state.flipped = toggle.checked));
  const text = createElement("span", {}, createText("label", item.assumption), createText("tradeoff", item.rationale));
  const row = createElement("label", {}, text, createElement("span", { className: "switch" }, "Override", toggle));
  return createElement("div", { className: "card default" }, row, createNoteField(state, "What to do instead", item.assumption));
}

function createOpenCard(item, index) {
  const field = createNoteField(draft.open[index], "Your answer", item.question);
  return createElement("div", { className: "card" }, createText("label", item.question), createText("tradeoff", item.why_open), field);
}

function getAnswerState(pick) {
  return !pick.choices.length ? "unanswered" : pick.touched ? "chosen" : "preselected";
}

function refreshProgress() {
  const states = decisions.map(({ pick }) => getAnswerState(pick));
  decisions.forEach(({ badge }, index) => {
    Object.assign(badge, { className: `state ${states[index]}`, textContent: STATES[states[index]] });
  });
  const counts = Object.keys(STATES).map((name) => [states.filter((state) => state === name).length, name]);
  counts.push([draft.defaults.filter((state) => state.flipped).length, "overridden"]);
  const tally = counts.filter(([count]) => count).map((pair) => pair.join("\u00a0")).join(" · ");
  const line = ballot.board ? "This page decides nothing." : tally;
  if ($("#tally").textContent !== line) $("#tally").textContent = line;
  $("#progress").replaceChildren(...states.map((className) => createElement("i", { className })));
}

// Input keeps the ballot from timing out.
async function handleInput() {
  withStorage((storage) => storage.setItem(draftKey, JSON.stringify(draft)));
  refreshProgress();
  if (Date.now() - lastActivity < 1000) return;
  lastActivity = Date.now();
  const reply = await fetch("activity", { method: "POST" }).catch(() => null);
  $("#problem").textContent = reply?.ok ? "" : CLOSED;
}

async function submitAnswers() {
  if ($("#send").disabled) return;
  $("#send").disabled = true;
  const body = JSON.stringify({
    questions: draft.questions,
    overrides: draft.defaults.map((state) => (state.flipped ? state.note : null)),
    open: draft.open.map((state) => state.note),
  });
  const reply = await fetch("answers", { method: "POST", body }).catch(() => null);
  if (reply?.ok) return showReceipt();
  $("#problem").textContent = reply && reply.status !== 403 ? await reply.text() : CLOSED;
  $("#send").disabled = false;
}

function showReceipt() {
  withStorage((storage) => storage.removeItem(draftKey));
  const rows = decisions.map(({ question, pick }) => {
    const labels = question.options.filter(({ id }) => pick.choices.includes(id)).map((option) => option.label);
    const how = getAnswerState(pick) === "preselected" ? " (left as preselected)" : "";
    return [question.question, `${labels.join(" + ") || "Unanswered"}${how}\n${pick.note}`];
  });
  draft.defaults.forEach(({ flipped, note }, at) => flipped && rows.push([ballot.defaults[at].assumption, `Overridden\n${note}`]));
  draft.open.forEach(({ note }, at) => note.trim() && rows.push([ballot.open[at].question, note]));
  $("#receipt dl").append(...rows.flatMap(([label, value]) => [createText("", label, "dt"), createText("", value.trim(), "dd")]));
  $("#ballot").hidden = true;
  $("#receipt").hidden = false;
  $("#receipt").focus();
  window.scrollTo(0, 0);
}

function fillSection(section, cards) {
  $(section).append(...cards);
  $(section).hidden = !cards.length;
}

document.title = $("#title").textContent = ballot.meta.title;
$("#task").textContent = ballot.meta.task;
$("#origin").textContent = ["Ballot", ballot.meta.repo, ballot.meta.created.split("T")[0]].filter(Boolean).join(" · ");
if (ballot.board) {
  fillSection("#board", [createFrame(ballot.board, ballot.meta.title)]);
  $("#send").textContent = "I have read this";
} else {
  fillSection("#questions", decisions.map(createQuestionCard));
  fillSection("#defaults", ballot.defaults.map(createDefaultCard));
  fillSection("#open", ballot.open.map(createOpenCard));
}
refreshProgress();
$("#ballot").hidden = false;
$("#ballot").addEventListener("input", handleInput);
$("#ballot").addEventListener("submit", (event) => event.preventDefault());
$("#send").addEventListener("click", submitAnswers);
document.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && submitAnswers());
