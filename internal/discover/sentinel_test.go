package discover

import (
	"errors"
	"testing"

	"slowlog-shipper/internal/testserver"
)

// onPort is Sentinel's description of a server. Discovery never connects to one.
func onPort(name, port string) any { return []any{"name", name, "ip", "::1", "port", port} }

func monitoring(master string, replicas any) testserver.Script {
	return answers(map[string]any{
		"sentinel masters":        []any{onPort("main", master), onPort("other", "9")},
		"sentinel replicas main":  replicas,
		"sentinel replicas other": []any{},
	})
}

func TestAFailoverBetweenTwoQuestionsDropsNoServer(t *testing.T) {
	s := testserver.StartScripted(t, monitoring("1", []any{onPort("", "2")}))
	seeds := newSeeds(instanceAt("sentinel", s.Address))
	expectLook(t, seeds, "", "[::1]:1 main", "[::1]:2 main", "[::1]:9 other")
	s.Set(monitoring("1", []any{onPort("", "1")}))
	expectLook(t, seeds, "", "[::1]:1 main", "[::1]:2 main", "[::1]:9 other")
	expectLook(t, seeds, "", "[::1]:1 main", "[::1]:9 other")
}

func TestALiveSentinelOverrulesADeadOne(t *testing.T) {
	dying := testserver.StartScripted(t, monitoring("1", []any{}))
	live := testserver.StartScripted(t, monitoring("1", []any{}))
	seeds := newSeeds(instanceAt("sentinel", dying.Address, live.Address))
	expectLook(t, seeds, "", "[::1]:1 main", "[::1]:9 other")
	dying.Set(answers(map[string]any{"sentinel masters": errors.New("LOADING")}))
	live.Set(answers(map[string]any{"sentinel masters": []any{onPort("main", "2")}, "sentinel replicas main": []any{}}))
	expectLook(t, seeds, "LOADING", "[::1]:1 main", "[::1]:2 main", "[::1]:9 other")
	expectLook(t, seeds, "LOADING", "[::1]:2 main", "[::1]:9 other")
}

func TestAnUnknownMasterIsNamedAndTheOthersAreRead(t *testing.T) {
	s := testserver.StartScripted(t, monitoring("1", []any{}))
	instance := instanceAt("sentinel", s.Address)
	instance.MasterNames = []string{"main", "mian"}
	expectLook(t, newSeeds(instance), `does not monitor ["mian"]: set the instance's MASTER_NAME from ["main" "other"]`, "[::1]:1 main")
}

func TestMastersAreFollowedWhileReplicasAreDenied(t *testing.T) {
	s := testserver.StartScripted(t, monitoring("1", errNoPermission))
	instance := instanceAt("sentinel", s.Address)
	instance.MasterNames = []string{"main"}
	seeds := newSeeds(instance)
	expectLook(t, seeds, "add +sentinel|replicas", "[::1]:1 main")
	s.Set(monitoring("2", errNoPermission))
	expectLook(t, seeds, "add +sentinel|replicas", "[::1]:1 main", "[::1]:2 main")
	if asked := s.Asked("sentinel replicas"); asked != 1 {
		t.Errorf("a denied command was sent %d times", asked)
	}
}
