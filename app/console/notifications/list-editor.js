// Editing of a list that the API replaces as a whole.
import { change } from "../shared/api.js";
import { useDialog } from "../shared/dialogs.js";
import { Form } from "../shared/forms.js";
import { html } from "../shared/html.js";

/**
 * Returns `saveItems(items)`, and `editItem(index)`, which opens a dialog; without `index` it adds
 * an item. `renderFields(item)` renders the form, and `parseItem(values, item)` reads it.
 */
export function useListEditor({ path, title, items, version, renderFields, parseItem, addItem }) {
  const saveItems = (nextItems, baseVersion = version) =>
    change("PUT", path, nextItems, { version: baseVersion });
  // `index` refers to `snapshot`: a concurrent change may have reordered `items`.
  const openDialog = useDialog(title, (close, snapshot, index) => {
    const item = snapshot[index];
    async function submit(values, baseVersion) {
      const newItem = parseItem(values, item);
      await saveItems(item ? snapshot.with(index, newItem) : addItem(items, newItem), baseVersion);
      close();
    }
    return html`<${Form} action="Save" version=${version} submit=${submit}>${renderFields(item)}<//>`;
  });
  return { saveItems, editItem: (index) => openDialog(items, index) };
}

/** Returns `object` without its empty strings, empty arrays and false values. */
export const omitEmpty = (object) =>
  Object.fromEntries(Object.entries(object).filter(([, value]) => value && value.length !== 0));
