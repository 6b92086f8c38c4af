package org.dssm.adapter;

import java.io.IOException;
import java.util.Objects;
import java.util.function.Function;
import org.elasticsearch.action.bulk.BulkItemRequest;
import org.elasticsearch.action.bulk.BulkShardRequest;
import org.elasticsearch.action.search.SearchResponse;
import org.elasticsearch.action.support.WriteRequest;
import org.elasticsearch.cluster.ClusterState;
import org.elasticsearch.cluster.metadata.Metadata;
import org.elasticsearch.cluster.routing.RoutingTable;
import org.elasticsearch.common.bytes.BytesReference;
import org.elasticsearch.common.document.DocumentField;
import org.elasticsearch.common.io.stream.StreamInput;
import org.elasticsearch.index.engine.Engine;
import org.elasticsearch.index.mapper.ParsedDocument;
import org.elasticsearch.index.shard.IndexShard;
import org.elasticsearch.index.shard.ShardId;
import org.elasticsearch.search.SearchHit;
import org.elasticsearch.search.SearchHits;
import org.elasticsearch.search.profile.SearchProfileResults;

/** The part of {@link Dialect} that is Elasticsearch 8's own. */
abstract class VersionedDialect {
  static Metadata project(Metadata metadata) {
    return metadata;
  }

  static RoutingTable routingOf(ClusterState state) {
    return state.routingTable();
  }

  static <T> T withEngine(IndexShard shard, Function<Engine, T> use) {
    return use.apply(Objects.requireNonNull(shard.getEngineOrNull(), "the shard is closed"));
  }

  static void addField(SearchHit hit, DocumentField field) {
    hit.setDocumentField(field.getName(), field);
  }

  static BytesReference sourceOf(ParsedDocument document) {
    return document.source();
  }

  static SearchHits readHits(StreamInput in) throws IOException {
    return SearchHits.readFrom(in, false);
  }

  static SearchProfileResults profileOf(SearchResponse response) {
    var profile = response.getProfileResults();
    return profile.isEmpty() ? null : new SearchProfileResults(profile);
  }

  static BulkShardRequest bulkFor(ShardId shard, BulkItemRequest[] items) {
    return new BulkShardRequest(shard, WriteRequest.RefreshPolicy.NONE, items);
  }
}
