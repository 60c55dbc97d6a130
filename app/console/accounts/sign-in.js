// Signing in and out: with a local account, or else as the user that the headers name.
import { useEffect, useState } from "preact/hooks";
import { call, identity, setIdentity } from "../shared/api.js";
import { announce, useEvent } from "../shared/events.js";
import {
  Action,
  Dialog,
  Field,
  Form,
  NumberInput,
  numberOrNull,
  options,
} from "../shared/forms.js";
import { html } from "../shared/html.js";
import { ROLE_LABELS, useUser } from "../shared/session.js";

/** Reloads the page too, so that nothing the user could see stays in it. */
async function signOut() {
  if (!announce("leaving")) return;
  await call("POST", "auth/logout");
  sessionStorage.removeItem("identity");
  location.reload();
}

const SignOutButton = () => html`<${Action} class="quiet" run=${signOut}>Sign out<//>`;

function PasswordForm({ onSignedIn }) {
  async function submit(values) {
    await call("POST", "auth/login", values);
    onSignedIn();
    announce("changed");
  }
  return html`<${Form} action="Sign in" submit=${submit}>
    <${Field} label="Name">
      <input name="name" required autocomplete="username" autocapitalize="off" autofocus />
    <//>
    <${Field} label="Password" hint="If you forgot it, an admin can set a new one.">
      <input name="password" type="password" required autocomplete="current-password" />
    <//>
  <//>`;
}

/** For a site without accounts. */
function HeaderForm({ isTokenRefused, onSignedIn }) {
  const { userId, role, token } = identity();
  function submit(values) {
    onSignedIn();
    setIdentity({ ...values, userId: `${numberOrNull(values.userId)}` });
  }
  return html`<${Form} action="Sign in" submit=${submit}>
    ${isTokenRefused && html`<p class="notice bad">That token was not accepted.</p>`}
    <${Field} label="API token" hint="The site's shared token, if it has one. It is kept for this tab only.">
      <input name="token" type="password" pattern="[ -~]*" defaultValue=${token} autofocus />
    <//>
    <div class="pair">
      <${Field} label="User id">
        <${NumberInput} name="userId" min=${1} integer required defaultValue=${Number(userId)} />
      <//>
      <${Field} label="Role"><select name="role">${options(ROLE_LABELS, role)}</select><//>
    </div>
  <//>`;
}

/** The dialog opens by itself when the API asks for credentials. The page and its draft stay. */
export function SignIn() {
  const user = useUser();
  const [isOpen, setOpen] = useState(false);
  const [challenge, setChallenge] = useState();
  function handleChallenge(kind, refusedToken) {
    if (challenge?.kind !== kind) setOpen(true);
    setChallenge({ kind, refusedToken });
  }
  useEvent("sign-in-required", () => handleChallenge("password"));
  useEvent("token-refused", ({ detail: token }) => {
    if (token === identity().token) handleChallenge("token", token);
  });
  function onSignedIn() {
    setChallenge();
    setOpen(false);
  }
  // A newly loaded `user` proves a valid session, which another tab may have started.
  useEffect(() => {
    if (challenge) onSignedIn();
  }, [user]);
  const renderButton = (label) =>
    html`<button class="quiet" onClick=${() => setOpen(true)}>${label}</button>`;
  function renderUser() {
    if (challenge) return renderButton("Sign in");
    if (!user) return null;
    const label = `${user.name ?? `User ${user.id}`} · ${ROLE_LABELS[user.role]}`;
    if (user.name) return html`<a href="#/accounts/own">${label}</a><${SignOutButton} />`;
    return html`${renderButton(label)}${identity().token && html`<${SignOutButton} />`}`;
  }
  const SignInForm = challenge?.kind === "password" ? PasswordForm : HeaderForm;
  return html`
    <div class="row current-user">${renderUser()}</div>
    ${
      isOpen &&
      html`<${Dialog} title="Sign in" onClose=${() => setOpen(false)}>
        <${SignInForm} isTokenRefused=${Boolean(challenge?.refusedToken)} onSignedIn=${onSignedIn} />
      <//>`
    }
  `;
}
