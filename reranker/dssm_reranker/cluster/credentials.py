"""Reads credentials from the environment, so that none stands in a command line."""

import os

from opensearchpy import Urllib3AWSV4SignerAuth

from dssm_reranker.errors import InvalidInput, Unsupported


def authentication(user_in_url: str, password_in_url: str) -> object:
    """Gives the client's `http_auth`: a signer for AWS, an API key, or a user and password, in that order."""
    region = os.environ.get("DSSM_AWS_REGION")
    if region:
        return _aws_signer(region)
    api_key = os.environ.get("DSSM_API_KEY")
    if api_key:
        return lambda *_: {"authorization": f"ApiKey {api_key}"}
    user = user_in_url or os.environ.get("DSSM_USER", "")
    password = password_in_url or os.environ.get("DSSM_PASSWORD", "")
    # urllib3 writes the header in Latin-1, and the engine reads it as UTF-8.
    return f"{user}:{password}".encode().decode("latin-1") if user else None


def pem_file(variable: str) -> str | None:
    """Gives the path that an environment variable names, if it is set."""
    path = os.environ.get(variable) or None
    if path and not os.access(path, os.R_OK):
        raise InvalidInput(f"{variable} must be the path of a readable PEM file.")
    return path


def _aws_signer(region: str) -> Urllib3AWSV4SignerAuth:
    try:
        import botocore.session
    except ImportError:
        raise Unsupported("Signing for AWS needs botocore. Install dssm-rerank with its extra [aws].") from None
    credentials = botocore.session.get_session().get_credentials()
    if credentials is None:
        raise InvalidInput("DSSM_AWS_REGION is set, but no AWS credentials were found. Set AWS_PROFILE.")
    return Urllib3AWSV4SignerAuth(credentials, region)
