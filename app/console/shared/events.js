// Messages between parts of the page that do not know each other.
import { useLayoutEffect } from "preact/hooks";

/** Returns false if a listener objected with preventDefault(). */
export const announce = (name, detail) =>
  dispatchEvent(new CustomEvent(name, { detail, cancelable: true }));

export const toast = (text, tone = "") => announce("toast", { text, tone });

export function useEvent(name, listener) {
  useLayoutEffect(() => {
    addEventListener(name, listener);
    return () => removeEventListener(name, listener);
  });
}
