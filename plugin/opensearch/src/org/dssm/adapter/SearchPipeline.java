package org.dssm.adapter;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.dssm.core.Json;
import org.dssm.core.deployment.IndexId;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.cluster.metadata.Metadata;
import org.opensearch.common.settings.Settings;
import org.opensearch.index.IndexSettings;
import org.opensearch.ingest.IngestDocument;
import org.opensearch.search.pipeline.PipelineConfiguration;
import org.opensearch.search.pipeline.SearchPipelineMetadata;

/** The definition of a search pipeline. */
record SearchPipeline(Map<String, Object> definition) {
  static final String NONE = "_none";
  private static final String REQUEST = "request_processors";
  private static final String RESPONSE = "response_processors";

  /** These neither change the query, nor write the request out and parse it again. */
  private static final Set<String> KEEP_A_RESCORER = Set.of("oversample");

  private static Map<String, PipelineConfiguration> stored(Metadata metadata) {
    SearchPipelineMetadata pipelines = metadata.custom(SearchPipelineMetadata.TYPE);
    return pipelines == null ? Map.of() : pipelines.getPipelines();
  }

  /** Null if there is none of that name. */
  private static SearchPipeline named(String name, Metadata metadata) {
    if (name.equals(NONE)) {
      return new SearchPipeline(Map.of());
    }
    PipelineConfiguration pipeline = stored(metadata).get(name);
    return pipeline == null ? null : new SearchPipeline(pipeline.getConfigAsMap());
  }

  /** The one that the engine will run. Null if it will refuse the request instead. */
  static SearchPipeline of(SearchRequest request, List<IndexId> indexes, Metadata metadata) {
    Map<String, Object> inline =
        request.source() == null ? null : request.source().searchPipelineSource();
    if (inline != null) {
      return request.pipeline() == null ? new SearchPipeline(inline) : null;
    }
    if (request.pipeline() != null) {
      return named(request.pipeline(), metadata);
    }
    return named(request.indices().length == 0 ? NONE : defaultOf(indexes, metadata), metadata);
  }

  private static String defaultOf(IndexId index, Metadata metadata) {
    Settings settings = metadata.index(index.name()).getSettings();
    return settings.get(IndexSettings.DEFAULT_SEARCH_PIPELINE.getKey());
  }

  /** The engine runs none where two indexes name different ones. */
  private static String defaultOf(List<IndexId> indexes, Metadata metadata) {
    String chosen = NONE;
    for (IndexId index : indexes) {
      String own = defaultOf(index, metadata);
      if (own != null && !own.equals(chosen)) {
        if (!chosen.equals(NONE)) {
          return NONE;
        }
        chosen = own;
      }
    }
    return chosen;
  }

  /** Whether it has a {@code dssm_rerank} of its own. */
  boolean reranks() {
    return processors(REQUEST).stream().anyMatch(one -> !one.get(RerankProcessor.TYPE).isNull());
  }

  /** Whether a request can be reranked before it enters this pipeline. */
  boolean keepsRescorer() {
    return processors(REQUEST).stream().allMatch(one -> KEEP_A_RESCORER.containsAll(one.keys()));
  }

  /**
   * A copy with the plugin's processors nearest the shards: they see the request as the others
   * leave it, and the response before those do.
   */
  Map<String, Object> withReranking(String arm) {
    Map<String, Object> options = arm == null ? Map.of() : Map.of("arm", arm);
    List<Object> onRequest = new ArrayList<>();
    processors(REQUEST).stream()
        .filter(processor -> processor.get(RerankProcessor.TYPE).isNull())
        .forEach(processor -> onRequest.add(processor.value()));
    onRequest.add(Map.of(RerankProcessor.TYPE, options));
    List<Object> onResponse = new ArrayList<>();
    onResponse.add(Map.of(ArmProcessor.TYPE, Map.of()));
    processors(RESPONSE).stream()
        .filter(processor -> processor.get(ArmProcessor.TYPE).isNull())
        .forEach(processor -> onResponse.add(processor.value()));
    // The engine empties a definition as it reads it, so every part must be a copy.
    Map<String, Object> copy = IngestDocument.deepCopyMap(definition);
    copy.putAll(IngestDocument.deepCopyMap(Map.of(REQUEST, onRequest, RESPONSE, onResponse)));
    return copy;
  }

  private List<Json> processors(String stage) {
    Object listed = definition.get(stage);
    return listed == null ? List.of() : new Json(stage, listed).items();
  }
}
