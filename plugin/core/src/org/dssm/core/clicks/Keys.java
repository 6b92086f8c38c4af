package org.dssm.core.clicks;

import java.util.List;

/**
 * Names some documents by their keys. The twin of cluster/keys.py.
 *
 * @param idField holds a document's key. If it is null, or has no value, the key is the id
 */
public record Keys(String idField, List<String> values) {}
