/**
 * Decides how a request is reranked. It imports only the JDK.
 *
 * <p>An engine's adapter implements four interfaces, and calls {@code Router.route} for a search:
 *
 * <ul>
 *   <li>{@code node.Host}: the node's threads, log and client
 *   <li>{@code deployment.ClusterView}: one state of the cluster's metadata
 *   <li>{@code search.Search}: one search, to read and to change
 *   <li>{@code query.Clause}: one clause of its query
 * </ul>
 */
package org.dssm.core;
