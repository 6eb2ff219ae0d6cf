module clients

go 1.26

require (
	github.com/IBM/sarama v1.62.0
	github.com/twmb/franz-go v1.22.3
)
