// Fields, forms and buttons that call the API and show the result.
import { cloneElement } from "preact";
import { useId, useState } from "preact/hooks";
import { ANY_VERSION } from "./api.js";
import { useDialog } from "./dialogs.js";
import { describeError } from "./errors.js";
import { toast } from "./events.js";
import { html } from "./html.js";
import { formatEditableNumber, parseBoundedNumber } from "./numbers.js";

export { Dialog } from "./dialogs.js";
export { parseNumber as numberOrNull } from "./numbers.js";

const DOUBLE_CLICK_MS = 600;
const DOUBLE_CLICK_PIXELS = 5;

let previousClick;

/** `labels` maps each value to its text. */
export const options = (labels, chosen) =>
  Object.entries(labels).map(
    ([value, label]) =>
      html`<option key=${value} value=${value} selected=${value === `${chosen}`}>${label}</option>`,
  );

export function Field({ label, hint, fault, children }) {
  const id = useId();
  const note = fault ?? hint;
  return html`<div class="field">
    <label for=${id}>${label}</label>
    ${cloneElement(children, { id, "aria-describedby": `${id}-note`, "aria-invalid": !!fault })}
    ${note && html`<small id="${id}-note" class=${fault && "fault"}>${note}</small>`}
  </div>`;
}

/**
 * A text input for a number, because `type="number"` drops a decimal comma. Invalid text blocks
 * the form. `onValue` receives the number, null for blank text, or NaN for invalid text.
 */
export function NumberInput({ defaultValue, min, max, integer, onValue, ...attributes }) {
  const [text, setText] = useState(() => formatEditableNumber(defaultValue));
  const [fault, setFault] = useState("");
  function onInput({ target }) {
    let [value, message] = [Number.NaN, ""];
    try {
      value = parseBoundedNumber(target.value, { min, max, integer });
    } catch (error) {
      message = describeError(error);
    }
    target.setCustomValidity(message);
    setText(target.value);
    setFault(message);
    onValue?.(value);
  }
  // The decimal keypad of a phone has no minus sign.
  return html`
    <input
      inputmode=${min >= 0 ? "decimal" : "text"}
      autocomplete="off"
      ...${attributes}
      aria-invalid=${!!fault || attributes["aria-invalid"]}
      value=${text}
      onInput=${onInput}
    />
    ${fault && html`<small class="fault">${fault}</small>`}
  `;
}

/**
 * Calls `submit(values, version)` with the values by field name, and the `version` that the form
 * was opened with or last saved. After a conflict the input stays, and the user may overwrite.
 */
export function Form({ action, submit, version, children, ...attributes }) {
  const [{ busy, message, isConflict }, setState] = useState({});
  const [base, setBase] = useState({ version });
  async function onSubmit(event) {
    event.preventDefault();
    if (busy) return;
    const form = event.target;
    const overwrites = event.submitter?.name === "overwrite";
    setState({ busy: true });
    try {
      const values = Object.fromEntries(new FormData(form));
      await submit(values, overwrites ? ANY_VERSION : (base ?? { version }).version);
      setBase();
      setState({});
    } catch (error) {
      setState({ message: describeError(error, form), isConflict: error.isConflict });
    }
  }
  const pinVersion = () => base || setBase({ version });
  return html`<form class="stack" onSubmit=${onSubmit} onInput=${pinVersion} ...${attributes}>
    ${children}
    <button class="primary" aria-busy=${!!busy}>${action}</button>
    ${message && html`<p class="notice bad" role="alert">${message}</p>`}
    ${isConflict && html`<button class="danger" name="overwrite">Overwrite their change</button>`}
  </form>`;
}

/** True for the second click of a double click, even if another row has moved under the pointer. */
function isRepeatedClick({ detail, timeStamp, clientX, clientY, currentTarget }) {
  const previous = previousClick;
  previousClick = { timeStamp, clientX, clientY, currentTarget };
  if (detail !== 1 || !previous) return detail > 1;
  return (
    currentTarget !== previous.currentTarget &&
    timeStamp - previous.timeStamp < DOUBLE_CLICK_MS &&
    Math.hypot(clientX - previous.clientX, clientY - previous.clientY) < DOUBLE_CLICK_PIXELS
  );
}

/** A button that calls `run`, after the user agrees to `ask` if that is given. */
export function Action({ run, ask, done, children, ...attributes }) {
  const [busy, setBusy] = useState(false);
  async function onClick(event) {
    if (busy || (ask ? !confirm(ask) : isRepeatedClick(event))) return;
    setBusy(true);
    await report(Promise.resolve().then(run), done);
    setBusy(false);
  }
  return html`<button type="button" aria-busy=${busy} onClick=${onClick} ...${attributes}>
    ${children}
  </button>`;
}

export const report = (calling, done) =>
  calling.then(
    () => done && toast(done),
    (error) => toast(describeError(error), "bad"),
  );

/** A button that opens a `Form` in a dialog, which closes when `submit` succeeds. */
export function FormButton({
  label,
  title,
  action = "Save",
  submit,
  version,
  children,
  ...attributes
}) {
  const open = useDialog(title, (close) => {
    const submitAndClose = async (...values) => {
      await submit(...values);
      close();
    };
    return html`<${Form} submit=${submitAndClose} ...${{ action, version }}>${children}<//>`;
  });
  return html`<button type="button" onClick=${() => open()} ...${attributes}>${label}</button>`;
}
