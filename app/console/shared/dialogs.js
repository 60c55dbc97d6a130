// Modal dialogs. `DialogHost` owns them, so a refresh that unmounts the opener loses no input.
import { Fragment } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Boundary } from "./boundary.js";
import { announce, useEvent } from "./events.js";
import { html } from "./html.js";

export function Dialog({ title, onClose, children }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    const opener = document.activeElement;
    dialog.current.showModal();
    return () => setTimeout(() => opener.focus());
  }, []);
  return html`<dialog ref=${dialog} aria-label=${title} onClose=${onClose}>
    <h2>${title}</h2>
    <${Boundary}>${children}<//>
    <button class="quiet close" aria-label="Close" onClick=${onClose}>✕</button>
  </dialog>`;
}

export function DialogHost() {
  const [dialogs, setDialogs] = useState(new Map());
  useEvent("dialog", ({ detail: { key, content } }) =>
    setDialogs((previous) => {
      const next = new Map(previous).set(key, content);
      if (!content) next.delete(key);
      return next;
    }),
  );
  return [...dialogs].map(([key, content]) => html`<${Fragment} key=${key}>${content}<//>`);
}

/** Returns a function that opens a dialog whose body is `renderBody(close, ...openArguments)`. */
export function useDialog(title, renderBody) {
  const [opened, setOpened] = useState();
  function close() {
    setOpened();
    announce("dialog", { key: opened.key });
    opened.isClosed = true;
  }
  useLayoutEffect(() => {
    if (!opened || opened.isClosed) return;
    const body = renderBody(close, ...opened.values);
    const content = html`<${Dialog} title=${title} onClose=${close}>${body}<//>`;
    announce("dialog", { key: opened.key, content });
  });
  return (...values) => setOpened({ key: Symbol(title), values });
}
