// The settings of the flow as a whole, shown while no node is selected.
import { useRef, useState } from "preact/hooks";
import { Field, NumberInput } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { splitList } from "../shared/list-fields.js";
import { Schedules } from "./schedules.js";

function Parameters({ parameters, set }) {
  const nameInput = useRef();
  function addParameter() {
    const name = nameInput.current.value.trim().toLowerCase().replace(/\W+/g, "_");
    if (name) set({ ...parameters, [name]: parameters[name] ?? 0 });
    nameInput.current.value = "";
  }
  const renderParameter = ([name, value]) => {
    const { [name]: _removed, ...others } = parameters;
    return html`<div class="row inline fields" key=${name}>
      <${Field} label=${name}>
        <${NumberInput} defaultValue=${value} onValue=${(value) => set({ ...parameters, [name]: value })} />
      <//>
      <button class="quiet" aria-label="Remove ${name}" onClick=${() => set(others)}>✕</button>
    </div>`;
  };
  return html`
    <h3>Parameters</h3>
    <p class="muted">A limit can be a parameter, to which each room may give its own value.</p>
    ${Object.entries(parameters).map(renderParameter)}
    <div class="row inline">
      <input class="grow" aria-label="Name of a new parameter" placeholder="limit" ref=${nameInput} />
      <button onClick=${addParameter}>Add parameter</button>
    </div>
  `;
}

export function FlowPanel({ draft, edit }) {
  const [tagsText, setTagsText] = useState(draft.sensorTags.join(", "));
  const set = (values) => edit((draft) => ({ ...draft, ...values }));
  const bindText = (name) => ({
    value: draft[name],
    onInput: ({ target }) => set({ [name]: target.value }),
  });
  function setTags({ target: { value } }) {
    setTagsText(value);
    set({ sensorTags: splitList(value) });
  }
  return html`
    <h2>Flow settings</h2>
    <${Field} label="Flow name"><input maxlength="50" ...${bindText("flowName")} /><//>
    <${Field} label="Description"><textarea rows="3" maxlength="255" ...${bindText("description")} /><//>
    <${Field} label="Sensor tags (optional)" hint="It reads only sensors with one of these tags. Separate them by commas.">
      <input value=${tagsText} onInput=${setTags} />
    <//>
    <${Schedules} schedules=${draft.schedules} set=${(schedules) => set({ schedules })} />
    <${Parameters} parameters=${draft.parameters} set=${(parameters) => set({ parameters })} />
    <h3>Drawing</h3>
    <p class="muted">
      A new node follows the selected one. Drag from a T or an F to another node to connect them.
      With the keyboard, <kbd>Enter</kbd> opens a node's settings and connections, arrows move it,${" "}
      <kbd>Delete</kbd> removes it and <kbd>Ctrl+Z</kbd> undoes a change.
    </p>
  `;
}
