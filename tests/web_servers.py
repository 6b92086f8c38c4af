"""Generated requests to a shop, as each web server logs them."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from urllib.parse import quote_plus

URLS = {"search_url": "/search?q={query}", "document_url": "/product/{id}"}
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
SITE = "https://shop.example"


@dataclass(frozen=True)
class Request:
    time: datetime
    address: str
    url: str
    referrer: str = "-"
    agent: str = BROWSER
    method: str = "GET"
    status: int = 200

    @property
    def stem(self):
        return self.url.partition("?")[0]

    @property
    def parameters(self):
        return self.url.partition("?")[2] or "-"


def address_of(client):
    """Clients are named by a letter and a number."""
    number = int(client[1:])
    return f"198.18.{number // 250}.{number % 250 + 1}"


def requests_of(searches):
    """Takes the rows of `learners.search`, and gives each search's request, a picture's, and each click's."""
    requests = []
    for rows in searches:
        time, address = datetime.fromisoformat(rows[0][0]), address_of(rows[0][1])
        url = f"/search?q={quote_plus(rows[0][3])}"
        requests += [Request(time, address, url, f"{SITE}/"), Request(time, address, "/product/p0.jpg", SITE + url)]
        requests += [Request(time, address, f"/product/{row[5]}", SITE + url) for row in rows if row[-1]]
    return requests


def nginx(requests):
    def line(one):
        time = one.time.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=-7)))
        request = f'"{one.method} {one.url} HTTP/1.1" {one.status} 512'
        return f'{one.address} - - [{time:%d/%b/%Y:%H:%M:%S %z}] {request} "{one.referrer}" "{one.agent}"\n'

    return "".join(map(line, requests))


def nginx_behind_a_proxy(requests):
    lines = zip(requests, nginx(requests).splitlines(), strict=True)
    return "".join(f'10.0.0.2 {line.partition(" ")[2]} "{one.address}, 10.0.0.1"\n' for one, line in lines)


def apache_with_hosts(requests):
    return "".join(f"shop.example:443 {line}\n" for line in nginx(requests).splitlines())


def iis(requests, *, with_port=True):
    port = ("s-port ", "443 ") if with_port else ("", "")
    fields = f"date time cs-method cs-uri-stem cs-uri-query {port[0]}c-ip cs(User-Agent) cs(Referer) sc-status"
    lines = [
        f"{one.time} {one.method} {one.stem} {one.parameters} {port[1]}{one.address} {one.agent.replace(' ', '+')} "
        f"{one.referrer} {one.status}"
        for one in requests
    ]
    return "\r\n".join(["#Software: Microsoft Internet Information Services 10.0", f"#Fields: {fields}", *lines, ""])


def cloudfront(requests):
    def line(one):
        texts = (one.stem, str(one.status), one.referrer, one.agent, one.parameters)
        encoded = [text.replace("%", "%25").replace(" ", "%20") for text in texts]
        return "\t".join([*str(one.time).split(), "FRA2", one.address, one.method, *encoded]) + "\n"

    fields = "date time x-edge-location c-ip cs-method cs-uri-stem sc-status cs(Referer) cs(User-Agent) cs-uri-query"
    return f"#Version: 1.0\n#Fields: {fields}\n" + "".join(map(line, requests))


def ecs_records(requests):
    """As a shipper indexes them, in the Elastic Common Schema."""
    return [
        {
            "@timestamp": f"{one.time.isoformat()}Z",
            "source": {"ip": one.address},
            "url": {"original": one.url, "path": one.stem, "query": one.parameters},
            "http": {
                "request": {"method": one.method, "referrer": one.referrer},
                "response": {"status_code": one.status},
            },
            "user_agent": {"original": one.agent},
        }
        for one in requests
    ]


def ecs(requests):
    return "".join(json.dumps(record) + "\n" for record in ecs_records(requests))


def caddy(requests):
    def line(one):
        headers = {"User-Agent": [one.agent], "Referer": [one.referrer]}
        request = {"remote_ip": one.address, "method": one.method, "uri": one.url, "headers": headers}
        return json.dumps({"ts": one.time.replace(tzinfo=UTC).timestamp(), "request": request, "status": one.status})

    return "".join(line(one) + "\n" for one in requests)
