// npm's oidc-provider with one client. Its one argument is the file of settings that provider.py writes.
import { appendFileSync, readFileSync } from "node:fs";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";
import { createMemoryAdapter } from "oidc-provider/lib/adapters/memory_adapter.js";

const settings = () => JSON.parse(readFileSync(process.argv[2]));
const { issuer, tls, client, issuedFile } = settings();

// A provider's keys are fixed. One with other keys takes over these sessions and tokens.
const adapter = createMemoryAdapter();

function create(keys) {
  const provider = new Provider(issuer, {
    clients: [{ ...client, grant_types: ["authorization_code", "refresh_token"] }],
    adapter,
    jwks: { keys },
    cookies: { keys: ["test"] },
    claims: { openid: ["sub"], email: ["email"], groups: ["groups"] },
    conformIdTokenClaims: false,
    pkce: { required: () => true },
    issueRefreshToken: () => true,
    expiresWithSession: () => false,
    ttl: { AccessToken: () => settings().lifetime, IdToken: 3600 },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: `${sub}@example.test`, groups: settings().groups[sub] }),
    }),
    async loadExistingGrant({ oidc }) {
      const grant = new oidc.provider.Grant({ clientId: client.client_id, accountId: oidc.session.accountId });
      grant.addOIDCScope(oidc.params.scope);
      await grant.save();
      return grant;
    },
    // The built-in pages would load a font from the internet.
    features: { devInteractions: { enabled: false } },
    renderError: (context, error) => (context.body = error),
  });
  provider.on("grant.success", ({ oidc, body }) => {
    const { code, code_verifier } = oidc.params;
    appendFileSync(issuedFile, `${JSON.stringify({ code, code_verifier, ...body })}\n`);
  });
  return { provider, handle: provider.callback(), keys: JSON.stringify(keys) };
}

let current;
createServer(tls, async (request, response) => {
  const { keys, isDown } = settings();
  if (isDown) return request.socket.destroy();
  if (current?.keys !== JSON.stringify(keys)) current = create(keys);
  if (!request.url.startsWith("/interaction/")) return current.handle(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><label>User <input name="user"></label><button>Log in</button></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("user");
  await current.provider.interactionFinished(request, response, { login: { accountId } });
}).listen(new URL(issuer).port, "127.0.0.1");
