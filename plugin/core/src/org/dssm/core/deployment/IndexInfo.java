package org.dssm.core.deployment;

import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.dssm.core.Wildcard;

/**
 * What decides which deployment an index belongs to.
 *
 * @param aliases with the name of its data stream, if it is in one
 * @param filters gives an alias's filter as JSON, or null
 * @param mapping is slow to parse, and seldom needed
 */
public record IndexInfo(
    IndexId id,
    Set<String> aliases,
    UnaryOperator<String> filters,
    boolean hidden,
    Supplier<Map<String, Object>> mapping) {
  /** The alias by which alone a search of these targets reaches the index, or null. */
  String onlyAlias(List<String> targets) {
    List<String> reaching = targets.stream().filter(this::isReachedBy).distinct().toList();
    return reaching.size() == 1 && aliases.contains(reaching.get(0)) ? reaching.get(0) : null;
  }

  /** By its name or an alias's, or a pattern of either. */
  boolean isReachedBy(String target) {
    if (!target.contains("*")) {
      return target.equals(id.name()) || aliases.contains(target);
    }
    boolean byName = !hidden && Wildcard.matches(target, id.name());
    return byName || aliases.stream().anyMatch(alias -> Wildcard.matches(target, alias));
  }
}
