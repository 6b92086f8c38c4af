"""User Behavior Insights records, with the fields that click logs are read by."""


def query(id, text, hits=(), **more):
    return {"query_id": id, "client_id": f"c{id}", "user_query": text, "query_response_hit_ids": list(hits)} | more


def event(id, action, document, ordinal=None, **more):
    attributes = {"object": {"object_id": document}, "position": {"ordinal": ordinal}}
    return {"query_id": id, "action_name": action, "event_attributes": attributes} | more
