package org.dssm.core.deployment;

import java.util.List;
import java.util.Map;
import java.util.function.Supplier;

/**
 * What decides which deployment an index belongs to.
 *
 * @param aliases with the name of its data stream, if it is in one
 * @param finalPipeline empty if it has none
 * @param mapping is slow to parse, and seldom needed
 */
public record IndexInfo(
    IndexId id,
    List<String> aliases,
    boolean hidden,
    String finalPipeline,
    Supplier<Map<String, Object>> mapping) {}
