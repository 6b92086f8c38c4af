/**
 * Reads vectors from segments, and scores hits with them. It imports only the core and Lucene, in
 * the parts that Lucene 9 and 10 share. {@code src-9} and {@code src-10} hold what differs.
 *
 * <p>An engine's adapter implements {@code SegmentAccess} and {@code SearchedShard}.
 */
package org.dssm.lucene;
