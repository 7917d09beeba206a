// What the node last said of itself and of the user's token.

export const session = {
  // access is undefined until the node has answered.
  access: undefined,
  serving: false,
};

const grantsOver = (name) => session.access.grants.filter(({ prefix }) => name.startsWith(prefix));

// Each of these holds for a name, and so for every name that begins with it.
export const mayRead = (name) => grantsOver(name).length > 0;
export const mayWrite = (name) => grantsOver(name).some((grant) => !grant.read_only);
export const unlimited = () => mayWrite("");
