// The first-run guide.
import { useReducer, useRef, useState } from "preact/hooks";
import { useSensorList } from "../sensors/list.js";
import { useEvent } from "../shared/events.js";
import { html } from "../shared/html.js";
import { Loaded } from "../shared/parts.js";
import { STEPS } from "./steps.js";

function GuideSteps({ site, isOutdated }) {
  const [, forceRender] = useReducer((renderCount) => renderCount + 1, 0);
  useEvent("receiver-tested", forceRender);
  const progress = STEPS.map((step) => step.getProgress(site));
  const [stepIndex, setStepIndex] = useState(
    Math.max(
      0,
      progress.findIndex(([isDone]) => !isDone),
    ),
  );
  const heading = useRef();
  function openStep(index) {
    setStepIndex(index);
    heading.current.focus();
  }
  function renderStepButton({ title }, index) {
    const [isDone, summary] = progress[index];
    const isVerified = isDone && !isOutdated;
    return html`<li key=${title}>
      <button aria-current=${index === stepIndex && "step"} onClick=${() => openStep(index)}>
        <span class="badge ${isVerified ? "good" : ""}">${isVerified ? "Done" : `Step ${index + 1}`}</span>
        <strong>${title}</strong>
        <small>${summary}</small>
      </button>
    </li>`;
  }
  const nextStep = STEPS[stepIndex + 1];
  return html`
    <ol class="guide-steps" aria-label="Steps">${STEPS.map(renderStepButton)}</ol>
    <div class="heading">
      <h2 ref=${heading} tabindex="-1">${stepIndex + 1}. ${STEPS[stepIndex].title}</h2>
      ${
        nextStep
          ? html`<button onClick=${() => openStep(stepIndex + 1)}>Next step</button>`
          : html`<a class="button" href="#/">Go to the overview</a>`
      }
    </div>
    <div class="stack" key=${stepIndex}>${STEPS[stepIndex].renderBody(site)}</div>
  `;
}

export function Guide() {
  const load = useSensorList(
    "site/brokers",
    "site/coverage",
    "site/notifications",
    "site/settings",
  );
  function renderSteps([sensors, brokers, coverage, notifications, settings], isOutdated) {
    const site = { sensors, brokers, coverage, notifications, settings };
    return html`<${GuideSteps} site=${site} isOutdated=${isOutdated} />`;
  }
  return html`<${Loaded} load=${load}>${renderSteps}<//>`;
}
