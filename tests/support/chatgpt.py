"""OpenAI's sign-in service, as pydantic-ai expects it, on the scripted model's server."""

import base64
import hashlib
import json
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

ISSUER = "https://auth.openai.com"


def _base64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _token(**claims):
    return f"e30.{_base64(json.dumps(claims).encode())}.signature"


class SignInService:
    def __init__(self, world):
        world.without_model()
        world.env |= world.model.pose_as(world.root, "auth.openai.com", "api.openai.com")
        world.model.pages["/.well-known/openid-configuration"] = {"revocation_endpoint": f"{ISSUER}/revoke"}
        world.model.forms |= {"/api/accounts/oauth/token": self._grant, "/revoke": self._revoke}
        self.access_token = self.refresh_token = ""
        self.grants = 0
        self.allows_plan = True
        self._asked = {}

    def browse(self, link):
        """The person signs in. Returns the address to which their browser is then sent."""
        self._asked = dict(parse_qsl(urlsplit(link).query))
        answer = {"code": "the-code", "state": self._asked["state"], "client_id": "issued-client"}
        return f"{self._asked['redirect_uri']}?{urlencode(answer)}"

    def _grant(self, form):
        if form["grant_type"] == "refresh_token":
            is_valid = form["refresh_token"] == self.refresh_token
        else:
            challenge = _base64(hashlib.sha256(form["code_verifier"].encode()).digest())
            is_valid = (form["code"], challenge) == ("the-code", self._asked["code_challenge"])
        if not is_valid:
            return 400, {"error": "invalid_grant"}
        self.grants += 1
        expiry = time.time() + 3600
        self.access_token, self.refresh_token = _token(exp=expiry, n=self.grants), f"refresh-{self.grants}"
        return 200, {
            "access_token": self.access_token,
            "refresh_token": self.refresh_token,
            "id_token": _token(iss=ISSUER, aud="issued-client", sub="someone", nonce=self._asked["nonce"], exp=expiry),
            "scope": self._asked["scope"] if self.allows_plan else "openid",
        }

    def _revoke(self, form):
        if form["token"] == self.refresh_token:
            self.refresh_token = ""
        return 200, {}
