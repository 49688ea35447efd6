// npm's oidc-provider, with a sign-in page that asks only for a name. openid.py runs it.

import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { json, text } from "node:stream/consumers";

const installed = createRequire(`${process.cwd()}/`).resolve("oidc-provider");
const { Provider } = await import(installed);
const [port, issuer, client] = process.argv.slice(2);
// POST /control changes these. `forged` claims replace those of each ID token.
const state = { users: {}, forged: null, isForgedByStranger: false, hangs: false };
const newKey = () => generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey;
let key, provider, handle;

function startWithNewKey() {
  key = newKey();
  provider = new Provider(issuer, {
    clients: [{ ...JSON.parse(client), id_token_signed_response_alg: "ES256" }],
    jwks: { keys: [{ ...key.export({ format: "jwk" }), kid: randomUUID() }] },
    claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
    cookies: { keys: ["test"] },
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...state.users[sub] }) }),
    async loadExistingGrant({ oidc }) {
      const grant = new provider.Grant({ clientId: oidc.client.clientId, accountId: oidc.session.accountId });
      grant.addOIDCScope(oidc.params.scope);
      await grant.save();
      return grant;
    },
  });
  provider.proxy = true;
  provider.use(async (context, next) => {
    await next();
    if (state.forged && context.body?.id_token) context.body.id_token = forge(context.body.id_token);
  });
  handle = provider.callback();
}

function forge(token) {
  const [header, body] = token.split(".");
  const claims = { ...JSON.parse(Buffer.from(body, "base64url")), ...state.forged };
  const signed = `${header}.${Buffer.from(JSON.stringify(claims)).toString("base64url")}`;
  const signer = { key: state.isForgedByStranger ? newKey() : key, dsaEncoding: "ieee-p1363" };
  return `${signed}.${sign("sha256", Buffer.from(signed), signer).toString("base64url")}`;
}

async function serve(request, response) {
  if (request.url === "/control") {
    const { rotate, ...changes } = await json(request);
    Object.assign(state, changes);
    if (rotate) startWithNewKey();
    response.end();
  } else if (!request.url.startsWith("/interaction/")) {
    if (!state.hangs) handle(request, response);
  } else if (request.method === "GET") {
    response.setHeader("content-type", "text/html");
    response.end('<form method="post"><label>User <input name="user"></label><button>Go</button></form>');
  } else {
    const accountId = new URLSearchParams(await text(request)).get("user");
    await provider.interactionFinished(request, response, { login: { accountId } });
  }
}

startWithNewKey();
createServer(serve).listen(Number(port), "127.0.0.1", () => console.log("listening"));
