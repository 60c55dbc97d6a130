// The draft with its undo and redo stacks.
import { useState } from "preact/hooks";
import { useEvent } from "../shared/events.js";

const MAX_UNDO_STEPS = 200;
const MERGE_WINDOW_MS = 1000;
const TEXT_INPUTS = "input:not([type=checkbox]), textarea";

/** `restoreCount` changes whenever the draft is replaced by other means than typing. */
export function useHistory(initialDraft) {
  const [state, setState] = useState({
    past: [],
    draft: initialDraft,
    future: [],
    restoreCount: 0,
  });

  /** Applies `update(draft, ...values)`. Keystrokes in one field merge into one undo step. */
  function edit(update, ...values) {
    const input = document.activeElement?.matches(TEXT_INPUTS) && document.activeElement;
    const editedAt = performance.now();
    setState((last) => {
      const merges = input && input === last.input && editedAt - last.editedAt < MERGE_WINDOW_MS;
      const past = merges ? last.past : [...last.past.slice(1 - MAX_UNDO_STEPS), last.draft];
      return { ...last, past, draft: update(last.draft, ...values), future: [], input, editedAt };
    });
  }

  /** Moves the top of the `source` stack into the draft, and the draft onto `target`. */
  const restore = (source, target) =>
    setState((last) =>
      last[source].length
        ? {
            [source]: last[source].slice(0, -1),
            [target]: [...last[target], last.draft],
            draft: last[source].at(-1),
            restoreCount: last.restoreCount + 1,
          }
        : last,
    );
  const undo = () => restore("past", "future");
  const redo = () => restore("future", "past");

  function replaceDraft(draft) {
    setState((last) => ({ ...last, future: [draft] }));
    redo();
  }

  // A text input keeps the browser's own undo.
  useEvent("keydown", (event) => {
    const key = event.key?.toLowerCase();
    if (!(event.ctrlKey || event.metaKey) || !["y", "z"].includes(key)) return;
    if (event.target.closest(`${TEXT_INPUTS}, dialog`)) return;
    event.preventDefault();
    if (key === "y" || event.shiftKey) redo();
    else undo();
  });

  const { draft, past, future, restoreCount } = state;
  const [canUndo, canRedo] = [past.length > 0, future.length > 0];
  return { draft, edit, replaceDraft, undo, redo, canUndo, canRedo, restoreCount };
}
