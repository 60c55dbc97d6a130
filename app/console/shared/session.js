// The caller as the API identifies it: a local account, or the user that headers name.
import { createContext } from "preact";
import { useContext } from "preact/hooks";

export const ROLE_LABELS = { NORMAL: "Normal", ADMIN: "Admin", OWNER: "Owner" };

/** Provides `{id, name, role}`, or undefined until the session is loaded. */
export const UserContext = createContext();

export const isAdmin = (user) => user?.role === "ADMIN" || user?.role === "OWNER";
export const useUser = () => useContext(UserContext);
export const useIsAdmin = () => isAdmin(useUser());
export const formatUser = (name, userId) => name ?? `user ${userId}`;
