package org.dssm.plugin;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import org.dssm.model.Json;
import org.opensearch.cluster.metadata.IndexAbstraction;
import org.opensearch.cluster.metadata.IndexMetadata;
import org.opensearch.cluster.metadata.Metadata;
import org.opensearch.core.index.Index;
import org.opensearch.core.xcontent.NamedXContentRegistry;

/**
 * The deployments in one state of the cluster, and which index belongs to which. The twin of
 * membership.py.
 *
 * <p>Each is published in the {@code _meta} of a component template that no index uses. So nothing
 * of it is on an index, for a copy to inherit, and one write switches every search.
 */
final class Deployments {
  private static final String PREFIX = "dssm_deployment-";

  /** Parses each state once, when it is first asked for. */
  static final class Reader {
    private final NamedXContentRegistry registry;
    private final Stats stats;
    private volatile Deployments latest;

    Reader(NamedXContentRegistry registry, Stats stats) {
      this.registry = registry;
      this.stats = stats;
    }

    Deployments in(Metadata metadata) {
      Deployments known = latest;
      if (known == null || known.metadata != metadata) {
        known = new Deployments(metadata, registry, stats);
        latest = known;
      }
      return known;
    }
  }

  private final Metadata metadata;
  private final Map<String, Deployment> published = new TreeMap<>();
  private final Format1Deployments unmigrated;
  private final Map<Index, Optional<Deployment>> members = new ConcurrentHashMap<>();

  private Deployments(Metadata metadata, NamedXContentRegistry registry, Stats stats) {
    this.metadata = metadata;
    metadata
        .componentTemplates()
        .forEach(
            (id, template) -> {
              try {
                if (id.startsWith(PREFIX) && template.metadata().containsKey("plugin")) {
                  Json instructions = new Json(id, template.metadata()).get("plugin");
                  published.put(
                      id.substring(PREFIX.length()), Deployment.parse(instructions, registry));
                }
              } catch (RuntimeException e) {
                stats.warn("a deployment can't be read, so its searches keep BM25's order", e);
              }
            });
    unmigrated = Format1Deployments.in(metadata, published.keySet(), registry, stats);
  }

  boolean isEmpty() {
    return published.isEmpty() && unmigrated.isEmpty();
  }

  Collection<Deployment> published() {
    return published.values();
  }

  /** Null for an index that has none. */
  Deployment of(Index index) {
    return members.computeIfAbsent(index, this::find).orElse(null);
  }

  /** Null if no deployment has that mark. */
  Deployment marked(String mark) {
    for (Deployment deployment : published.values()) {
      if (deployment.mark().equals(mark)) {
        return deployment;
      }
    }
    return null;
  }

  private Optional<Deployment> find(Index member) {
    IndexMetadata index = metadata.index(member);
    if (index == null) {
      return Optional.empty();
    }
    List<String> aliases = new ArrayList<>(index.getAliases().keySet());
    IndexAbstraction stream =
        metadata.getIndicesLookup().get(member.getName()).getParentDataStream();
    if (stream != null) {
      aliases.add(stream.getName());
    }
    return published.values().stream()
        .filter(deployment -> deployment.names(index, aliases))
        .findFirst()
        .or(() -> unmigrated.of(index))
        .or(
            () ->
                published.values().stream().filter(one -> one.covers(index, aliases)).findFirst());
  }
}
