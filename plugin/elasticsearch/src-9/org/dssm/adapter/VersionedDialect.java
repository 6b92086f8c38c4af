package org.dssm.adapter;

import java.io.IOException;
import java.util.function.Function;
import org.elasticsearch.action.bulk.BulkItemRequest;
import org.elasticsearch.action.bulk.BulkShardRequest;
import org.elasticsearch.action.search.SearchResponse;
import org.elasticsearch.action.support.WriteRequest;
import org.elasticsearch.cluster.ClusterState;
import org.elasticsearch.cluster.metadata.Metadata;
import org.elasticsearch.cluster.metadata.ProjectId;
import org.elasticsearch.cluster.metadata.ProjectMetadata;
import org.elasticsearch.cluster.routing.RoutingTable;
import org.elasticsearch.cluster.routing.SplitShardCountSummary;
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

/** The part of {@link Dialect} that is Elasticsearch 9's own. */
abstract class VersionedDialect {
  static ProjectMetadata project(Metadata metadata) {
    return metadata.getProject(ProjectId.DEFAULT);
  }

  static RoutingTable routingOf(ClusterState state) {
    return state.routingTable(ProjectId.DEFAULT);
  }

  static <T> T withEngine(IndexShard shard, Function<Engine, T> use) {
    return shard.withEngine(use);
  }

  static void addField(SearchHit hit, DocumentField field) {
    hit.setDocumentField(field);
  }

  static BytesReference sourceOf(ParsedDocument document) {
    return document.source().originalBytes();
  }

  static SearchHits readHits(StreamInput in) throws IOException {
    return SearchHits.readFrom(in);
  }

  static SearchProfileResults profileOf(SearchResponse response) {
    return response.getSearchProfileResults();
  }

  static BulkShardRequest bulkFor(ShardId shard, BulkItemRequest[] items) {
    return new BulkShardRequest(
        shard, SplitShardCountSummary.UNSET, WriteRequest.RefreshPolicy.NONE, items);
  }
}
