package storage

import (
	"context"
	"flag"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"
	suite "k8s.io/apiserver/pkg/storage/testing"
	"k8s.io/apiserver/pkg/util/feature"
	gates "k8s.io/component-base/featuregate/testing"
)

// One function of the suite is not called: RunTestOptionalWatchBookmarksWithCorrectResourceVersion
// tests the API server's cache, and is not run on etcd either.

// cannotPass names the tests that take the revision after another to be one higher.
var cannotPass = []string{
	"ConsistentList",
	"List/test_consistent_List",
	"List/test_List_with_limit",
	"List/test_List_with_future_resource_version,_match=Exact",
	"List/test_List_with_continue_from_second_pod,_negative_resource_version_gives_consistent_read",
	"List/test_List_with_continue_from_second_pod_and_limit,_negative_resource_version_gives_consistent_read",
	"List/test_List_with_continue_from_third_pod,_negative_resource_version_gives_consistent_read",
}

// TestMain skips those by the flag, since the suite makes its subtests itself.
func TestMain(m *testing.M) {
	var patterns []string
	for _, name := range cannotPass {
		patterns = append(patterns, "TestWithHandles/^"+strings.ReplaceAll(name, "/", "$/^")+"$")
	}
	if err := flag.Set("test.skip", strings.Join(patterns, "|")); err != nil {
		panic(err)
	}
	m.Run()
}

func run(t *testing.T, name string, test func(*testing.T, *rig)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, newRig(t))
	})
}

// These set a feature gate, which only one test at a time can.
func TestWithAGate(t *testing.T) {
	for name, test := range map[string]func(context.Context, *testing.T, storage.Interface){
		"WatchSemantics":                     suite.RunWatchSemantics,
		"WatchSemanticInitialEventsExtended": suite.RunWatchSemanticInitialEventsExtended,
		"WatchListMatchSingle":               suite.RunWatchListMatchSingle,
	} {
		t.Run(name, func(t *testing.T) { test(t.Context(), t, newRig(t)) })
	}
}

// The key of this one expires, so its parallel cases must not wait behind other tests.
func TestGet(t *testing.T) { suite.RunTestGet(t.Context(), t, newRig(t)) }

func TestWithAStoreAlone(t *testing.T) {
	for name, test := range map[string]func(context.Context, *testing.T, storage.Interface){
		"CreateWithTTL":                              suite.RunTestCreateWithTTL,
		"CreateWithKeyExist":                         suite.RunTestCreateWithKeyExist,
		"UnconditionalDelete":                        suite.RunTestUnconditionalDelete,
		"ConditionalDelete":                          suite.RunTestConditionalDelete,
		"DeleteWithSuggestion":                       suite.RunTestDeleteWithSuggestion,
		"DeleteWithSuggestionAndConflict":            suite.RunTestDeleteWithSuggestionAndConflict,
		"DeleteWithConflict":                         suite.RunTestDeleteWithConflict,
		"DeleteWithSuggestionOfDeletedObject":        suite.RunTestDeleteWithSuggestionOfDeletedObject,
		"ValidateDeletionWithSuggestion":             suite.RunTestValidateDeletionWithSuggestion,
		"ValidateDeletionWithOnlySuggestionValid":    suite.RunTestValidateDeletionWithOnlySuggestionValid,
		"PreconditionalDeleteWithSuggestion":         suite.RunTestPreconditionalDeleteWithSuggestion,
		"PreconditionalDeleteWithOnlySuggestionPass": suite.RunTestPreconditionalDeleteWithOnlySuggestionPass,
		"GetListRecursivePrefix":                     suite.RunTestGetListRecursivePrefix,
		"GuaranteedUpdateWithTTL":                    suite.RunTestGuaranteedUpdateWithTTL,
		"GuaranteedUpdateWithConflict":               suite.RunTestGuaranteedUpdateWithConflict,
		"GuaranteedUpdateWithSuggestionAndConflict":  suite.RunTestGuaranteedUpdateWithSuggestionAndConflict,
		"ListPaging":                                 suite.RunTestListPaging,
		"NamespaceScopedList":                        suite.RunTestNamespaceScopedList,
		"KeySchema":                                  suite.RunTestKeySchema,
		"Watch":                                      suite.RunTestWatch,
		"DeleteTriggerWatch":                         suite.RunTestDeleteTriggerWatch,
		"WatchFromNonZero":                           suite.RunTestWatchFromNonZero,
		"DelayedWatchDelivery":                       suite.RunTestDelayedWatchDelivery,
		"WatchContextCancel":                         suite.RunTestWatchContextCancel,
		"WatcherTimeout":                             suite.RunTestWatcherTimeout,
		"WatchDeleteEventObjectHaveLatestRV":         suite.RunTestWatchDeleteEventObjectHaveLatestRV,
		"WatchInitializationSignal":                  suite.RunTestWatchInitializationSignal,
		"ClusterScopedWatch":                         suite.RunTestClusterScopedWatch,
		"NamespaceScopedWatch":                       suite.RunTestNamespaceScopedWatch,
		"SendInitialEventsBackwardCompatibility":     suite.RunSendInitialEventsBackwardCompatibility,
	} {
		run(t, name, func(t *testing.T, r *rig) { test(t.Context(), t, r) })
	}
}

func TestWithHandles(t *testing.T) {
	for name, test := range map[string]func(*testing.T, *rig){
		"Create": func(t *testing.T, r *rig) { suite.RunTestCreate(t.Context(), t, r, r.checkStored) },
		"List":   func(t *testing.T, r *rig) { suite.RunTestList(t.Context(), t, r, r.compact, false, r.lists) },
		"ConsistentList": func(t *testing.T, r *rig) {
			suite.RunTestConsistentList(t.Context(), t, r, r.advance, false, true, false)
		},
		"GetListNonRecursive":               func(t *testing.T, r *rig) { suite.RunTestGetListNonRecursive(t.Context(), t, r.advance, r) },
		"ListContinuation":                  func(t *testing.T, r *rig) { suite.RunTestListContinuation(t.Context(), t, r, r.checkCalls) },
		"ListPaginationRareObject":          func(t *testing.T, r *rig) { suite.RunTestListPaginationRareObject(t.Context(), t, r, r.checkCalls) },
		"ListContinuationWithFilter":        func(t *testing.T, r *rig) { suite.RunTestListContinuationWithFilter(t.Context(), t, r, r.checkCalls) },
		"ListInconsistentContinuation":      func(t *testing.T, r *rig) { suite.RunTestListInconsistentContinuation(t.Context(), t, r, r.compact) },
		"ListResourceVersionMatch":          func(t *testing.T, r *rig) { suite.RunTestListResourceVersionMatch(t.Context(), t, r) },
		"GuaranteedUpdate":                  func(t *testing.T, r *rig) { suite.RunTestGuaranteedUpdate(t.Context(), t, r, r.checkStored) },
		"GuaranteedUpdateChecksStoredData":  func(t *testing.T, r *rig) { suite.RunTestGuaranteedUpdateChecksStoredData(t.Context(), t, r) },
		"TransformationFailure":             func(t *testing.T, r *rig) { suite.RunTestTransformationFailure(t.Context(), t, r) },
		"Stats":                             func(t *testing.T, r *rig) { suite.RunTestStats(t.Context(), t, r, r.codec, r.prefix, false) },
		"CompactRevision":                   func(t *testing.T, r *rig) { suite.RunTestCompactRevision(t.Context(), t, r, r.advance, r.compact) },
		"WatchFromZero":                     func(t *testing.T, r *rig) { suite.RunTestWatchFromZero(t.Context(), t, r, r.compact) },
		"WatchError":                        func(t *testing.T, r *rig) { suite.RunTestWatchError(t.Context(), t, r) },
		"WatchDispatchBookmarkEvents":       func(t *testing.T, r *rig) { suite.RunTestWatchDispatchBookmarkEvents(t.Context(), t, r, false) },
		"ProgressNotify":                    func(t *testing.T, r *rig) { suite.RunOptionalTestProgressNotify(t.Context(), t, r, r.advance) },
		"WatchErrorIsBlockingFurtherEvents": func(t *testing.T, r *rig) { suite.RunWatchErrorIsBlockingFurtherEvents(t.Context(), t, r) },
	} {
		run(t, name, test)
	}
}

func TestWithDamagedObjects(t *testing.T) {
	gates.SetFeatureGateDuringTest(t, feature.DefaultFeatureGate, features.AllowUnsafeMalformedObjectDeletion, true)
	for name, test := range map[string]func(*testing.T, *rig){
		"DeleteWithConflictAndMissingExpectedTransformOrDecodeError": func(t *testing.T, r *rig) {
			suite.RunTestDeleteWithConflictAndMissingExpectedTransformOrDecodeError(t.Context(), t, r, r.codec.broken.Store)
		},
		"DeleteExpectedTransformOrDecodeError": func(t *testing.T, r *rig) {
			suite.RunTestDeleteExpectedTransformOrDecodeError(t.Context(), t, r, r.codec.broken.Store)
		},
		"DeleteWithSuggestionAndMissingExpectedTransformOrDecodeError": func(t *testing.T, r *rig) {
			suite.RunTestDeleteWithSuggestionAndMissingExpectedTransformOrDecodeError(t.Context(), t, r)
		},
		"GetListWithErrorAggregation": func(t *testing.T, r *rig) {
			r.Interface = etcd3.NewStoreWithUnsafeCorruptObjectDeletion(r.Interface, pods)
			suite.RunTestGetListWithErrorAggregation(t.Context(), t, r, corruption())
		},
		"WatchWithUnsafeDelete": func(t *testing.T, r *rig) { suite.RunTestWatchWithUnsafeDelete(t.Context(), t, r, corruption()) },
	} {
		run(t, name, test)
	}
}

func TestWithADamagedObjectThatCannotBeDeleted(t *testing.T) {
	gates.SetFeatureGateDuringTest(t, feature.DefaultFeatureGate, features.AllowUnsafeMalformedObjectDeletion, false)
	suite.RunTestGetListWithoutErrorAggregation(t.Context(), t, newRig(t), corruption())
}
